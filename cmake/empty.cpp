// The source of targets that only hold a precompiled header.

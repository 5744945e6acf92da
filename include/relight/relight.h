// Relight's C++ interface, but for lazy arrays, which are in lazy.h.
#pragma once

#include "relight/common.h"
#include "relight/export.h"
#include "relight/gradients.h"
#include "relight/graph.h"
#include "relight/limits.h"
#include "relight/module.h"
#include "relight/plugin.h"
#include "relight/tap.h"
#include "relight/tensor.h"
#include "relight/value.h"

// Relight's whole C++ interface.
#pragma once

#include "relight/common.h"
#include "relight/export.h"
#include "relight/graph.h"
#include "relight/limits.h"
#include "relight/module.h"
#include "relight/plugin.h"
#include "relight/tap.h"
#include "relight/tensor.h"
#include "relight/value.h"

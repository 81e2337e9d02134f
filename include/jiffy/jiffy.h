// Jiffy: arrays with NumPy's semantics and gradients, at tens of nanoseconds a call.
#pragma once

#include "jiffy/array.h"
#include "jiffy/creation.h"
#include "jiffy/elementwise.h"
#include "jiffy/error.h"
#include "jiffy/indexing.h"
#include "jiffy/linear_algebra.h"
#include "jiffy/manipulation.h"
#include "jiffy/random.h"
#include "jiffy/reductions.h"
#include "jiffy/runtime.h"
#include "jiffy/training.h"
#include "jiffy/transforms.h"

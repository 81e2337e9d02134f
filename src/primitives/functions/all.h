// Every elementwise definition.
#pragma once

#include "primitives/functions/arithmetic.h"
#include "primitives/functions/complex.h"
#include "primitives/functions/floats.h"
#include "primitives/functions/logic.h"
#include "primitives/functions/training.h"
#include "primitives/functions/transcendental.h"
#include "primitives/functions/trigonometry.h"

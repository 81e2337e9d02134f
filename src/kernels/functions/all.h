// Every elementwise definition.
#pragma once

#include "kernels/functions/arithmetic.h"
#include "kernels/functions/complex.h"
#include "kernels/functions/floats.h"
#include "kernels/functions/logic.h"
#include "kernels/functions/training.h"
#include "kernels/functions/transcendental.h"
#include "kernels/functions/trigonometry.h"

// Every elementwise definition.
#pragma once

#include "backend/cpu/kernels/functions/arithmetic.h"
#include "backend/cpu/kernels/functions/complex.h"
#include "backend/cpu/kernels/functions/floats.h"
#include "backend/cpu/kernels/functions/logic.h"
#include "backend/cpu/kernels/functions/training.h"
#include "backend/cpu/kernels/functions/transcendental.h"
#include "backend/cpu/kernels/functions/trigonometry.h"

// Every elementwise definition.
#pragma once

#include "kernels/functions/arithmetic.h"
#include "kernels/functions/logic.h"
#include "kernels/functions/training.h"
#include "kernels/functions/transcendental.h"

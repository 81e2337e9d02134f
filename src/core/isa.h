// Names the instruction set that a file is being built for.
//
// Each kernel file is compiled once per set, with JIFFY_ISA set to `baseline`, `avx2` or `avx512`
// and the matching compiler flags. Everything it defines goes in a namespace of that name, as do
// the elementwise definitions that it includes. Otherwise the linker could hand the baseline an
// AVX-512 copy of an inline function; the test `kernel_symbols` fails if a wide build emits a
// symbol that lacks its set's name.
#pragma once

#ifndef JIFFY_ISA
#define JIFFY_ISA baseline
#endif

// SPDX-License-Identifier: MIT
/* Preloaded, makes the stand-in for libcuda a driver with no GPU. */
#include "cuda/standin.h"

__attribute__((constructor)) static void remove_gpus(void)
{
	standin_set("devices", 0);
}

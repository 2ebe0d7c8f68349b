/* Reaches NVIDIA's real libraries, for what they can do without a device. */
#pragma once

void *sim_nvidia_symbol(const char *library, const char *name);

/* The real function that has the same name as one of the rig's. */
#define SIM_REAL(library, name) ((__typeof__(&(name)))sim_nvidia_symbol(library, #name))

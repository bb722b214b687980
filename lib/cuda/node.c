// SPDX-License-Identifier: MIT
/* The NUMA node of a GPU. */
#include <ctype.h>
#include <pinpool/cuda.h>
#include <stdlib.h>

#include "base/util.h"
#include "cuda/driver.h"

/* For drivers before CUDA 12.2, which lack the attribute. */
static int node_from_sysfs(int device)
{
	char id[32], text[16];
	char *c;

	if (pp_cu.DeviceGetPCIBusId(id, sizeof(id), device))
		return -1;
	for (c = id; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	if (pp_read_text(text, sizeof(text),
			 "/sys/bus/pci/devices/%s/numa_node", id) <= 0)
		return -1;
	return (int)strtol(text, NULL, 10);
}

int pp_cuda_node(unsigned int ordinal, int *node)
{
	int device = 0, err = pp_cuda_device(ordinal, &device);

	if (!err &&
	    pp_cu.DeviceGetAttribute(node, PP_CU_ATTR_NUMA_NODE, device))
		*node = node_from_sysfs(device);
	return err;
}

int pinpool_cuda_node(unsigned int device)
{
	int node = -1, err = pp_cuda_node(device, &node);

	if (err)
		return err;
	if (node < 0)
		return pp_fail(
			ENODATA,
			"cannot find the NUMA node of GPU %u: the system names none, so all are as near",
			device);
	return node;
}

/* SPDX-License-Identifier: MIT */
/* udmabuf, which stands in for a GPU's memory. */
#ifndef SCENIC_VERBS_DMABUF_H
#define SCENIC_VERBS_DMABUF_H

#include "direct.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE		4096
#define DMABUF_ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

static inline int new_memory_file(size_t size)
{
	int file = memfd_create("accelerator", MFD_ALLOW_SEALING);

	require(!ftruncate(file, size) && !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK));
	return file;
}

/* Makes a dma-buf of the pages of `file`, and closes that. */
static inline struct scenicdv_memory into_dmabuf(int file, size_t size)
{
	struct udmabuf_create create = { .memfd = file, .size = size };
	struct scenicdv_memory memory = { .length = size };
	int device = open("/dev/udmabuf", O_RDWR);

	require((memory.dmabuf = ioctl(device, UDMABUF_CREATE, &create)) >= 0);
	close(file);
	close(device);
	/* Like a GPU's, this mapping cannot be pinned by its address. */
	memory.address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.dmabuf, 0);
	require(memory.address != MAP_FAILED);
	return memory;
}

static inline struct scenicdv_memory new_dmabuf(size_t size)
{
	return into_dmabuf(new_memory_file(size), size);
}

#endif

/* SPDX-License-Identifier: MIT */
#ifndef CHECK_H
#define CHECK_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Ends the program, and says where, unless the condition holds. */
#define CHECK(condition)                                                                  \
	do {                                                                              \
		if (!(condition)) {                                                       \
			fprintf(stderr, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__,     \
				#condition, errno);                                       \
			exit(1);                                                          \
		}                                                                         \
	} while (0)

#endif

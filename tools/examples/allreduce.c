// SPDX-License-Identifier: MIT
/* Sums a vector over all MPI ranks, and checks every element on every rank. */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORDS (1 << 17)

static uint64_t mine[WORDS], sums[WORDS];

/* Different for each rank and place, so that lost or misplaced data shows. */
static uint64_t word(int rank, int index)
{
	return (uint64_t)(rank + 1) * (index + 1) * 1000003;
}

int main(int argc, char **argv)
{
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	for (int index = 0; index < WORDS; index++)
		mine[index] = word(rank, index);
	MPI_Allreduce(mine, sums, WORDS, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);

	for (int index = 0; index < WORDS; index++) {
		uint64_t expected = 0;

		for (int other = 0; other < ranks; other++)
			expected += word(other, index);
		if (sums[index] != expected) {
			fprintf(stderr, "rank %d: word %d is %" PRIu64 ", not %" PRIu64 "\n", rank,
				index, sums[index], expected);
			MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
		}
	}

	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks agree on all %d sums\n", ranks, WORDS);
	MPI_Finalize();
	return EXIT_SUCCESS;
}

// SPDX-License-Identifier: MIT
/*
 * One-sided MPI. Each rank puts a block into its right neighbour's window, gets it back, and takes
 * a ticket from a counter on rank 0. Everything is checked.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

#define WORDS (1 << 15)

static uint64_t block[WORDS], copy[WORDS];

static uint64_t word(int rank, int index)
{
	return (uint64_t)(rank + 1) << 32 | index;
}

static void expect(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "wrong: %s\n", what);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

/* In a window that MPI allocates, with every rank taking part in each step. */
static void put_and_get(int rank, int ranks)
{
	int right = (rank + 1) % ranks, left = (rank + ranks - 1) % ranks;
	uint64_t *memory;
	MPI_Win window;

	MPI_Win_allocate(sizeof(block), sizeof(*memory), MPI_INFO_NULL, MPI_COMM_WORLD, &memory,
			 &window);
	for (int i = 0; i < WORDS; i++)
		block[i] = word(rank, i);

	MPI_Win_fence(0, window);
	MPI_Put(block, WORDS, MPI_UINT64_T, right, 0, WORDS, MPI_UINT64_T, window);
	MPI_Win_fence(0, window);
	MPI_Get(copy, WORDS, MPI_UINT64_T, right, 0, WORDS, MPI_UINT64_T, window);
	MPI_Win_fence(0, window);

	for (int i = 0; i < WORDS; i++) {
		expect(memory[i] == word(left, i), "what the neighbour put");
		expect(copy[i] == block[i], "what came back");
	}
	MPI_Win_free(&window);
}

/* In a window on the program's own memory, under a lock in which rank 0 takes no part. */
static void take_ticket(int rank, int ranks)
{
	static uint64_t counter;
	uint64_t one = 1, ticket, sum;
	MPI_Win window;

	MPI_Win_create(&counter, sizeof(counter), sizeof(counter), MPI_INFO_NULL, MPI_COMM_WORLD,
		       &window);
	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
	MPI_Fetch_and_op(&one, &ticket, MPI_UINT64_T, 0, 0, MPI_SUM, window);
	MPI_Win_unlock(0, window);
	MPI_Win_free(&window);

	MPI_Allreduce(&ticket, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	expect(sum == (uint64_t)ranks * (ranks - 1) / 2, "the tickets");
	expect(rank != 0 || counter == (uint64_t)ranks, "the counter");
}

int main(int argc, char **argv)
{
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	put_and_get(rank, ranks);
	take_ticket(rank, ranks);
	if (rank == 0)
		printf("%d ranks put, got and counted through windows\n", ranks);
	MPI_Finalize();
	return 0;
}

// SPDX-License-Identifier: MIT
// Usage: gloo RANK RANKS FOLDER DEVICE GID_INDEX
//
// Sums a vector with Gloo's ibverbs transport, and checks it. The ranks meet in the folder.
#include <gloo/allreduce_ring.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static const int WORDS = 1 << 16;

int main(int argc, char **argv)
{
	if (argc != 6)
		return 2;
	int rank = atoi(argv[1]), ranks = atoi(argv[2]);
	gloo::rendezvous::FileStore store(argv[3]);
	auto device = gloo::transport::ibverbs::CreateDevice({ argv[4], 1, atoi(argv[5]) });
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
	std::vector<long> words(WORDS);

	context->connectFullMesh(store, device);
	for (long i = 0; i < WORDS; i++)
		words[i] = i * (rank + 1);
	gloo::AllreduceRing<long> allreduce(context, { words.data() }, WORDS);
	gloo::BarrierAllToAll barrier(context);
	allreduce.run();
	barrier.run();
	for (long i = 0; i < WORDS; i++)
		if (words[i] != i * ranks * (ranks + 1) / 2)
			return 1;
	printf("rank %d has all %d sums\n", rank, WORDS);
}

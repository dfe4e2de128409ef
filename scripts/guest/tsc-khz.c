// SPDX-License-Identifier: MIT
/*
 * Prints the frequency of the host's time stamp counter, which an emulated guest reads as its own.
 * On a busy host, the guest's own calibration can make its clocks run fifty times too fast.
 */
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define INTERVAL_US 20000
#define TRIES 100

struct instant {
	uint64_t ticks, ns;
};

/* Of many readings of both clocks, the one that was held up least. */
static struct instant now(void)
{
	uint64_t shortest = UINT64_MAX;
	struct instant best = { 0 };

	for (int try = 0; try < TRIES; try++) {
		uint64_t before = __rdtsc(), delay;
		struct timespec time;

		clock_gettime(CLOCK_MONOTONIC, &time);
		delay = __rdtsc() - before;
		if (delay < shortest) {
			shortest = delay;
			best = (struct instant){ before, time.tv_sec * 1000000000ull + time.tv_nsec };
		}
	}
	return best;
}

int main(void)
{
	struct instant start = now(), end;

	usleep(INTERVAL_US);
	end = now();
	printf("%.0f\n", 1e6 * (end.ticks - start.ticks) / (end.ns - start.ns));
	return 0;
}

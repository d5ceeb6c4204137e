/* Prints the memory bandwidth of a[i] = b[i] + 3 c[i], once for each of five rounds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LENGTH = 2000000, ROUNDS = 5 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(void) {
    double *a = malloc(3 * LENGTH * sizeof *a);
    if (!a) return 1;
    double *b = a + LENGTH, *c = b + LENGTH;
    for (int i = 0; i < LENGTH; i++) b[i] = c[i] = i;
    for (int round = 0; round < ROUNDS; round++) {
        double began = now();
        for (int i = 0; i < LENGTH; i++) a[i] = b[i] + 3 * c[i];
        printf("Triad: %.0f MB/s\n", 3.0 * LENGTH * sizeof *a / (now() - began) / 1e6);
    }
    return a[LENGTH - 1] != 4.0 * (LENGTH - 1);
}

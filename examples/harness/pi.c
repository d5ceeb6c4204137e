/* Estimates pi with the midpoint rule: pi INTERVALS */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    long intervals = argc == 2 ? atol(argv[1]) : 0;
    double sum = 0;

    if (intervals < 1) {
        fprintf(stderr, "usage: pi INTERVALS\n");
        return 2;
    }
    for (long i = 0; i < intervals; i++) {
        double x = (i + 0.5) / intervals;
        sum += 4 / (1 + x * x);
    }
    printf("%.15f\n", sum / intervals);
    return 0;
}

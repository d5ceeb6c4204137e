/* Counts the primes below a limit, in either of two ways: primes sieve|division LIMIT */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long by_sieve(long limit)
{
    char *composite = calloc(limit, 1);
    long count = 0;

    if (!composite) {
        perror("primes");
        exit(1);
    }
    for (long n = 2; n < limit; n++) {
        if (composite[n])
            continue;
        count++;
        for (long multiple = 2 * n; multiple < limit; multiple += n)
            composite[multiple] = 1;
    }
    free(composite);
    return count;
}

static long by_division(long limit)
{
    long count = 0;

    for (long n = 2; n < limit; n++) {
        long divisor = 2;

        while (divisor * divisor <= n && n % divisor != 0)
            divisor++;
        count += divisor * divisor > n;
    }
    return count;
}

int main(int argc, char **argv)
{
    long limit = argc == 3 ? atol(argv[2]) : 0;
    long (*count)(long) = NULL;

    if (limit > 0 && strcmp(argv[1], "sieve") == 0)
        count = by_sieve;
    if (limit > 0 && strcmp(argv[1], "division") == 0)
        count = by_division;
    if (!count) {
        fprintf(stderr, "usage: primes sieve|division LIMIT\n");
        return 2;
    }
    printf("%ld primes below %ld\n", count(limit), limit);
    return 0;
}

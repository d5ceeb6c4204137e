/* Heat spreads along a rod whose ends are held at zero.
 *
 * usage: heat CELLS
 * It reads the diffusivity and the time from settings.txt, and writes profile.txt and energy.txt.
 */
#include <stdio.h>
#include <stdlib.h>

enum { MOST_CELLS = 1000 };

int main(int argc, char **argv) {
    static double now[MOST_CELLS + 1], next[MOST_CELLS + 1];
    int cells = argc == 2 ? atoi(argv[1]) : 0;
    double diffusivity, end;
    FILE *settings = fopen("settings.txt", "r");
    if (cells < 4 || cells > MOST_CELLS || !settings ||
        fscanf(settings, " diffusivity %lf time %lf", &diffusivity, &end) != 2) {
        fputs("usage: heat CELLS, in a folder with settings.txt\n", stderr);
        return 2;
    }
    FILE *profile = fopen("profile.txt", "w"), *energy = fopen("energy.txt", "w");
    if (!profile || !energy) {
        perror("heat");
        return 1;
    }

    int steps = 10 * cells * cells;
    double rate = diffusivity * end / steps * cells * cells, total = 0;
    for (int i = 0; i <= cells; i++) now[i] = 400.0 * i * (cells - i) / cells / cells;
    for (int step = 1; step <= steps; step++) {
        for (int i = 1; i < cells; i++) next[i] = now[i] + rate * (now[i - 1] - 2 * now[i] + now[i + 1]);
        total = 0;
        for (int i = 1; i < cells; i++) total += (now[i] = next[i]) / cells;
        if (step % (steps / 5) == 0) fprintf(energy, "t = %.2f  energy = %.15e\n", end * step / steps, total);
    }
    for (int i = 0; i <= cells; i += cells / 4) fprintf(profile, "%.2f %.15e\n", (double)i / cells, now[i]);
    printf("energy left: %.6f\n", total);
    return fclose(profile) | fclose(energy) ? 1 : 0;
}

/* nap LABEL SECONDS: sleep, then append "LABEL START END" to the file `times`.
   A shell takes longer to start than most tasks of a scaled Montage run last. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    double start = now(), seconds = atof(arguments[2]);
    struct timespec length = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
    FILE *times = fopen("times", "a");
    if (!times || nanosleep(&length, NULL)) return 1;
    fprintf(times, "%s %.6f %.6f\n", arguments[1], start, now());
    return fclose(times) != 0;
}

/* Linked into a program, this prints a line and waits for one before main() begins, so that a test can attach first. */
#include <stdlib.h>
#include <unistd.h>

/* Only the process that the test started leads a session, so a child that runs the program again does not pause. The
 * variable does the same for an exec without a fork. */
__attribute__((constructor)) static void pause_before_main(void)
{
    char answer;
    if (getsid(0) != getpid() || getenv("HAS_PAUSED"))
        return;
    setenv("HAS_PAUSED", "1", 1);
    if (write(STDOUT_FILENO, "paused\n", 7) != 7 || read(STDIN_FILENO, &answer, 1) != 1)
        abort();
}

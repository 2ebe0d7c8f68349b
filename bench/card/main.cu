/* Measures what no kernel can get under on GPU 0, and describes that card. The program is
 * short-lived, so it leaves streams, graphs and memory for its exit to free. */
#include "bench/card/timing.cuh"

int main(int count, char **arguments) {
    const std::string task = count == 2 ? arguments[1] : "";
    if (task == "launches") {
        print_launches();
    } else if (task == "copies") {
        print_copies();
    } else if (task == "description") {
        print_description();
    } else {
        fputs("usage: measure-card launches|copies|description\n", stderr);
        return 2;
    }
    return 0;
}

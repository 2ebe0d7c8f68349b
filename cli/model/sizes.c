/* Fills in and reads back the sizes that a model scales its boxes to. */
#include "cli/model/sizes.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"

size_t tc_find_size_input(const tc_feed *feed) {
    static const char name[] = "orig_target_sizes";
    return tc_ports_find(&feed->ports, name, strlen(name));
}

tc_exit tc_fill_size_input(tc_feed *feed) {
    const size_t index = tc_find_size_input(feed);
    const tc_input *source = tc_feed_photos(feed);
    if (!source || index == feed->ports.count || feed->inputs[index].array) return TC_EXIT_OK;
    char *numbers = NULL;
    for (size_t item = 0; item < (size_t)source->form.batch; item++) {
        /* Items past the photos only fill up the batch. */
        const tc_photo *photo = source->photos.items[item < source->photos.count ? item : 0];
        tc_text_join(&numbers, ",", "%d,%d", photo->picture.width, photo->picture.height);
    }
    const tc_exit status =
        tc_array_from_numbers(&feed->ports.items[index], numbers, &feed->inputs[index].array);
    free(numbers);
    return status;
}

bool tc_size_in_input(const tc_feed *feed, size_t index, size_t item, double size[2]) {
    const tc_array *array = index < feed->ports.count ? feed->inputs[index].array : NULL;
    if (!array || !array->view.rank || array->shape[array->view.rank - 1] != 2) return false;
    const size_t pairs = tercel_tensor_count(&array->view) / 2;
    tc_array *sizes = NULL;
    if (pairs == 1) item = 0; /* it is broadcast */
    if (item >= pairs || tc_array_convert(&array->view, TERCEL_FLOAT64, &sizes) != TC_EXIT_OK)
        return false;
    memcpy(size, (const double *)sizes->data + 2 * item, 2 * sizeof *size);
    tc_array_free(sizes);
    return true;
}

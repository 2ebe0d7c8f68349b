/* Decides which file goes to which input, and in which run. */
#include "cli/model/feed.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/base/claims.h"
#include "cli/base/text.h"
#include "cli/data/content.h"
#include "cli/model/sizes.h"

/* Pictures in one run when the model leaves the batch size free. */
enum { MAX_FREE_BATCH = 8 };

/* Names may hold '=', and so may paths. Which '=' ends the name is not known before the load. */
static tc_exit flag_input(const char *text, void *field) {
    tc_input_settings *settings = field;
    for (const char *equals = strchr(text, '='); equals; equals = strchr(equals + 1, '='))
        tc_list_add(&settings->names, tc_text("%.*s", (int)(equals - text), text));
    return tc_flag_repeated(text, &settings->inputs);
}

const tc_flag tc_input_flags[] = {
    {"input", "NAME=FILE", flag_input, 0,
     "a picture, .npy, .npz, .pb, or numbers: 640,480; repeatable"},
    {"shapes", "NAME:1x3x640x640", tc_flag_repeated, offsetof(tc_input_settings, shapes),
     "sizes that the model leaves free; commas between inputs"},
    {0},
};

void tc_input_settings_free(tc_input_settings *settings) {
    tc_list_clear(&settings->files, NULL);
    tc_list_clear(&settings->inputs, NULL);
    tc_list_clear(&settings->shapes, NULL);
    tc_list_clear(&settings->names, free);
}

/* Those of later runs too, so that no work is done before a clash is found. */
static tc_exit claim_files(const tc_input_settings *settings) {
    for (size_t i = 0; i < settings->files.count; i++)
        TC_NEED(tc_claim_input(settings->files.items[i]));
    return TC_EXIT_OK;
}

static void free_photo(void *photo) {
    free(((tc_photo *)photo)->picture.rgb);
    free(photo);
}

static void clear_input(tc_input *input) {
    tc_array_free(input->array);
    tc_list_clear(&input->photos, free_photo);
    *input = (tc_input){0};
}

static size_t count_open_inputs(const tc_feed *feed) {
    size_t count = 0;
    for (size_t i = 0; i < feed->ports.count; i++) count += !feed->inputs[i].array;
    return count;
}

/* The first input without a tensor, or `ports.count`. A picture prefers one that it fits. */
static size_t first_open_input(const tc_feed *feed, bool for_picture) {
    tc_picture_form form;
    for (size_t i = 0; i < feed->ports.count; i++)
        if (!feed->inputs[i].array &&
            (!for_picture || tc_picture_form_of(&feed->ports.items[i], &form)))
            return i;
    return for_picture ? first_open_input(feed, false) : feed->ports.count;
}

/* Many exports declare a free batch and then drop it, so every output must declare it too. */
static bool outputs_follow_batch(const tc_feed *feed, const tercel_port *input) {
    if (!input->has_shape || !input->dim_names || !*input->dim_names[0]) return false;
    for (size_t i = 0; i < tercel_model_output_count(feed->model); i++) {
        const tercel_port *output = tercel_model_output(feed->model, i);
        if (!output->has_shape || !output->rank || output->shape[0] >= 0 ||
            strcmp(output->dim_names[0], input->dim_names[0]) != 0)
            return false;
    }
    return true;
}

static int64_t choose_batch(const tc_feed *feed, size_t index, size_t files) {
    const tc_picture_form *form = &feed->inputs[index].form;
    if (form->batch > 0) return form->batch;
    if (feed->runs_singly || feed->ports.count > 1 || form->sides[TC_X] < 0 ||
        form->sides[TC_Y] < 0 || !outputs_follow_batch(feed, &feed->ports.items[index]))
        return 1;
    return files < MAX_FREE_BATCH ? (int64_t)files : MAX_FREE_BATCH;
}

static int64_t declared_stride(const tercel_model *model) {
    enum { MAX_STRIDE = 1024 };
    const char *text = tercel_model_metadata(model, "stride");
    int64_t stride = 0;
    return text && tc_scan_whole(&text, &stride) && !*text && stride <= MAX_STRIDE ? stride : 0;
}

/* Takes the picture. `files` counts it and those that could join it in a batch. */
static tc_exit add_photo(tc_feed *feed, size_t index, const char *path, tc_picture *picture,
                         size_t files) {
    const tercel_port *port = &feed->ports.items[index];
    tc_input *input = &feed->inputs[index];
    if (!input->photos.count) {
        if (!tc_picture_form_of(port, &input->form))
            return TC_REFUSE(
                "it is a picture, which does not fit input '%s' of type %s and shape %s",
                port->name, tercel_type_name(port->type), tc_port_shape_text(port).text);
        input->form.batch = choose_batch(feed, index, files);
        input->form.stride = declared_stride(feed->model);
    }
    tc_photo *photo = tc_zeroed(1, sizeof *photo);
    *photo = (tc_photo){.path = path, .file = feed->next_file, .picture = *picture};
    *picture = (tc_picture){0};
    tc_list_add(&input->photos, photo);
    const tc_picture_settings *settings = &feed->settings->pictures;
    TC_NEED(tc_plan_placement(settings, &input->form, &photo->picture, &photo->placement));
    /* The rest of the batch must have this size. */
    for (int axis = 0; axis < 2; axis++)
        input->form.sides[axis] = photo->placement.axes[axis].frame;
    return tc_fill_batch(settings, &input->form, &photo->picture, &photo->placement,
                         input->photos.count - 1, &input->array);
}

static tc_exit take_array(tc_feed *feed, size_t index, tc_content *content, size_t member) {
    feed->inputs[index].array = content->arrays.items[member];
    content->arrays.items[member] = NULL;
    return tc_fit_to_port(&feed->ports, index, &feed->inputs[index].array);
}

/* The array stored under an input's name, or `arrays.count`. */
static size_t find_member(const tc_content *content, const char *name) {
    size_t member = 0;
    for (; member < content->arrays.count; member++) {
        const tc_array *array = content->arrays.items[member];
        if (array && array->name && strcmp(array->name, name) == 0) break;
    }
    return member;
}

static tc_exit give_to_input(tc_feed *feed, size_t index, const char *path, tc_content *content) {
    if (content->picture.rgb) return add_photo(feed, index, path, &content->picture, 1);
    const char *name = feed->ports.items[index].name;
    const size_t member = content->arrays.count == 1 ? 0 : find_member(content, name);
    if (member < content->arrays.count) return take_array(feed, index, content, member);
    char *keys = NULL;
    for (size_t i = 0; i < content->arrays.count; i++)
        tc_text_join(&keys, ", ", "'%s'", ((const tc_array *)content->arrays.items[i])->name);
    tc_set_problem("it has no array named like input '%s'; it has %s", name, keys ? keys : "none");
    free(keys);
    return TC_EXIT_BAD_INPUT;
}

/* The name ends at the first '=' that leaves a real one. */
static tc_exit read_named_input(tc_feed *feed, const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals) return TC_REFUSE("--input: expected NAME=FILE, got '%s'", text);
    size_t index = feed->ports.count;
    for (; equals; equals = strchr(equals + 1, '=')) {
        index = tc_ports_find(&feed->ports, text, (size_t)(equals - text));
        if (index < feed->ports.count) break;
    }
    if (!equals) return tc_ports_refuse_name(&feed->ports, text, strcspn(text, "="));
    return tc_feed_give(feed, index, equals + 1);
}

tc_exit tc_feed_give(tc_feed *feed, size_t index, const char *path) {
    const tercel_port *port = &feed->ports.items[index];
    tc_input *input = &feed->inputs[index];
    if (input->is_constant) return TC_REFUSE("input '%s' is given twice", port->name);
    input->is_constant = true;
    if (access(path, F_OK) != 0) TC_NEED(tc_array_from_numbers(port, path, &input->array));
    if (input->array) return TC_EXIT_OK;
    tc_content content;
    tc_exit status = tc_content_read(path, port, &content);
    if (status == TC_EXIT_OK) status = tc_about(path, give_to_input(feed, index, path, &content));
    tc_content_free(&content);
    return status;
}

tc_exit tc_feed_open(const tercel_model *model, const tc_input_settings *settings,
                     tc_missing missing, tc_feed *feed) {
    *feed = (tc_feed){.model = model, .settings = settings, .missing = missing};
    feed->inputs = tc_zeroed(tercel_model_input_count(model), sizeof *feed->inputs);
    TC_NEED(claim_files(settings));
    TC_NEED(tc_ports_read(model, &settings->shapes, &feed->ports));
    for (size_t i = 0; i < settings->inputs.count; i++)
        TC_NEED(read_named_input(feed, settings->inputs.items[i]));
    return TC_EXIT_OK;
}

void tc_feed_close(tc_feed *feed) {
    for (size_t i = 0; i < feed->ports.count; i++) clear_input(&feed->inputs[i]);
    free(feed->inputs);
    tc_list_clear(&feed->files, NULL);
    tc_ports_free(&feed->ports);
}

/* An input that holds some pictures and has room for more, or `ports.count`. */
static size_t unfilled_batch(const tc_feed *feed) {
    size_t index = 0;
    for (; index < feed->ports.count; index++) {
        const tc_input *input = &feed->inputs[index];
        if (!input->is_constant && input->photos.count &&
            (int64_t)input->photos.count < input->form.batch)
            break;
    }
    return index;
}

/* The model was loaded before the file was read, so such an array would have no effect. */
static tc_exit refuse_defaults(const tc_feed *feed, const char *path, const tc_content *content) {
    const tercel_port *port;
    for (size_t i = 0; (port = tercel_model_default(feed->model, i)); i++)
        if (find_member(content, port->name) < content->arrays.count &&
            tc_ports_find(&feed->ports, port->name, strlen(port->name)) == feed->ports.count)
            return TC_REFUSE("input '%s' has a default value; to replace that, add --input %s=%s",
                             port->name, port->name, path);
    return TC_EXIT_OK;
}

/* Arrays go to the inputs whose names they bear; failing that, to the first input still open. */
static tc_exit give_to_any_input(tc_feed *feed, const char *path, tc_content *content) {
    const size_t none = feed->ports.count, batch = unfilled_batch(feed);
    const size_t index =
        batch != none ? batch : first_open_input(feed, content->picture.rgb != NULL);
    TC_NEED(refuse_defaults(feed, path, content));
    if (index == none) return TC_REFUSE("the model has no input left for it");
    if (content->picture.rgb)
        return add_photo(feed, index, path, &content->picture,
                         feed->settings->files.count - feed->next_file);
    if (batch != none) return TC_REFUSE("it is a tensor, which cannot join a batch of pictures");
    bool matched = false;
    for (size_t i = 0; i < feed->ports.count; i++) {
        const size_t member = find_member(content, feed->ports.items[i].name);
        if (feed->inputs[i].array || member == content->arrays.count) continue;
        TC_NEED(take_array(feed, i, content, member));
        matched = true;
    }
    return matched ? TC_EXIT_OK : give_to_input(feed, index, path, content);
}

/* Whether the run has a photo, and lacks only the sizes that can be filled in from it. */
static bool lacks_only_sizes(const tc_feed *feed) {
    return tc_feed_photos(feed) && count_open_inputs(feed) == 1 &&
           first_open_input(feed, false) == tc_find_size_input(feed) &&
           unfilled_batch(feed) == feed->ports.count;
}

static bool wants_picture(const tc_feed *feed) {
    const size_t index = first_open_input(feed, true), none = feed->ports.count;
    tc_picture_form form;
    return unfilled_batch(feed) != none ||
           (index != none && tc_picture_form_of(&feed->ports.items[index], &form));
}

typedef enum file_fate { TAKEN, SKIPPED, LEFT_FOR_NEXT_RUN } file_fate;

static tc_exit read_next_file(tc_feed *feed, bool may_skip, file_fate *fate) {
    const char *path = feed->settings->files.items[feed->next_file];
    const size_t likely = first_open_input(feed, false);
    tc_content content;
    tc_exit status = tc_content_read(path, tercel_model_input(feed->model, likely), &content);
    if (!content.arrays.count && feed->files.count && lacks_only_sizes(feed))
        *fate = LEFT_FOR_NEXT_RUN;
    else
        *fate = status == TC_EXIT_BAD_INPUT && may_skip && wants_picture(feed) ? SKIPPED : TAKEN;
    if (*fate == SKIPPED) feed->skip(feed->skip_user, feed->next_file);
    if (*fate == TAKEN) tc_list_add(&feed->files, (void *)path);
    if (*fate != TAKEN)
        status = TC_EXIT_OK;
    else if (status == TC_EXIT_OK)
        status = tc_about(path, give_to_any_input(feed, path, &content));
    tc_content_free(&content);
    feed->next_file += *fate != LEFT_FOR_NEXT_RUN;
    return status;
}

static tc_exit read_files_of_run(tc_feed *feed) {
    const size_t files = feed->settings->files.count, open = count_open_inputs(feed);
    const size_t sizes = tc_find_size_input(feed);
    const size_t needed = open - (sizes < feed->ports.count && !feed->inputs[sizes].array);
    const bool may_skip = feed->skip && files > 1 && needed == 1;
    for (file_fate fate = TAKEN; fate != LEFT_FOR_NEXT_RUN && tc_feed_has_more(feed);) {
        TC_NEED(read_next_file(feed, may_skip, &fate));
        if (fate == SKIPPED) continue;
        const bool one_for_each = files == open && count_open_inputs(feed);
        if (!one_for_each && unfilled_batch(feed) == feed->ports.count) break;
    }
    return TC_EXIT_OK;
}

static tc_exit refuse_missing(const tc_feed *feed) {
    char *list = NULL;
    for (size_t i = 0; i < feed->ports.count; i++) {
        const tercel_port *port = &feed->ports.items[i];
        if (!feed->inputs[i].array && !port->optional)
            tc_text_join(&list, ", ", "'%s' (%s %s)", port->name, tercel_type_name(port->type),
                         tc_port_shape_text(port).text);
    }
    if (!list) return TC_EXIT_OK;
    tc_set_problem("missing input %s; give a file after the model, or --input NAME=FILE", list);
    free(list);
    return TC_EXIT_BAD_INPUT;
}

static tc_exit invent_missing(tc_feed *feed) {
    for (size_t i = 0; i < feed->ports.count; i++) {
        tc_input *input = &feed->inputs[i];
        if (input->array || feed->ports.items[i].optional) continue;
        input->invented = true;
        TC_NEED(tc_invent_input(&feed->ports.items[i], feed->missing == TC_MISSING_RANDOM,
                                &input->array));
    }
    return TC_EXIT_OK;
}

tc_exit tc_feed_next(tc_feed *feed) {
    for (size_t i = 0; i < feed->ports.count; i++)
        if (!feed->inputs[i].is_constant) clear_input(&feed->inputs[i]);
    feed->first_file = feed->next_file;
    tc_list_clear(&feed->files, NULL);
    TC_NEED(read_files_of_run(feed));
    if (tc_feed_is_empty(feed)) return TC_EXIT_OK;
    TC_NEED(tc_fill_size_input(feed));
    return feed->missing == TC_MISSING_REFUSED ? refuse_missing(feed) : invent_missing(feed);
}

bool tc_feed_has_more(const tc_feed *feed) {
    return feed->next_file < feed->settings->files.count;
}

bool tc_feed_is_empty(const tc_feed *feed) {
    return feed->next_file > feed->first_file && !feed->files.count;
}

tc_exit tc_feed_bind(const tc_feed *feed, tercel_context *context) {
    for (size_t i = 0; i < feed->ports.count; i++) {
        const tc_array *array = feed->inputs[i].array;
        if (!array) continue;
        TC_NEED(tc_from_library(
            tercel_context_set_input(context, feed->ports.items[i].name, &array->view)));
    }
    return TC_EXIT_OK;
}

const tc_input *tc_feed_photos(const tc_feed *feed) {
    for (size_t i = 0; i < feed->ports.count; i++)
        if (feed->inputs[i].photos.count) return &feed->inputs[i];
    return NULL;
}

void tc_feed_drop_photos(tc_feed *feed) {
    for (size_t i = 0; i < feed->ports.count; i++)
        tc_list_clear(&feed->inputs[i].photos, free_photo);
}

/* Finds cases, and runs one against its expected outputs. */
#include "cli/check/cases.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/text.h"
#include "cli/data/pb.h"

enum { MAX_FOLDER_DEPTH = 8 };

static const char data_sets[] = "test_data_set*";

/* Adds the paths in `folder` whose names match, with numbers in their natural order. */
static tc_exit list_folder(const char *folder, const char *pattern, bool (*wanted)(const char *),
                           tc_list *paths) {
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0) return TC_REFUSE("cannot read %s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        char *path = tc_path_in(folder, entries[i]->d_name);
        if (fnmatch(pattern, entries[i]->d_name, FNM_PERIOD | FNM_CASEFOLD) == 0 && wanted(path))
            tc_list_add(paths, path);
        else
            free(path);
        free(entries[i]);
    }
    free(entries);
    return TC_EXIT_OK;
}

static void add_case(const char *folder, const char *model_path, tc_list *cases) {
    tc_case *test_case = tc_zeroed(1, sizeof *test_case);
    *test_case = (tc_case){tc_text_copy(folder), tc_text_copy(model_path)};
    tc_list_add(cases, test_case);
}

void tc_case_free(void *test_case) {
    free(((tc_case *)test_case)->folder);
    free(((tc_case *)test_case)->model_path);
    free(test_case);
}

/* Half a case counts as one, so that it is reported rather than passed over. */
static tc_exit search_folder(const char *folder, int depth, tc_list *cases) {
    tc_list sets = {0}, models = {0}, folders = {0};
    char *usual = tc_text("%s/model.onnx", folder);
    tc_exit status = list_folder(folder, data_sets, tc_is_folder, &sets);
    if (status == TC_EXIT_OK) status = list_folder(folder, "*.onnx", tc_is_file, &models);
    if (sets.count || tc_is_file(usual)) {
        add_case(folder, models.count == 1 ? models.items[0] : usual, cases);
    } else if (status == TC_EXIT_OK && depth < MAX_FOLDER_DEPTH) {
        status = list_folder(folder, "*", tc_is_folder, &folders);
    }
    for (size_t i = 0; i < folders.count && status == TC_EXIT_OK; i++)
        status = search_folder(folders.items[i], depth + 1, cases);
    free(usual);
    tc_list_clear(&sets, free);
    tc_list_clear(&models, free);
    tc_list_clear(&folders, free);
    return status;
}

tc_exit tc_find_cases(const char *path, tc_list *cases) {
    const size_t before = cases->count;
    if (!tc_is_file(path)) {
        TC_NEED(search_folder(path, 0, cases));
    } else if (fnmatch("*.onnx", path, FNM_CASEFOLD) == 0) {
        char *copy = tc_text_copy(path);
        add_case(dirname(copy), path, cases);
        free(copy);
    }
    if (cases->count > before) return TC_EXIT_OK;
    return TC_REFUSE("no cases in %s: a case is a folder with model.onnx and test_data_set_0, "
                     "and a suite is a .yaml file",
                     path);
}

/* A model's inputs or its outputs. */
typedef struct side {
    const char *noun;
    size_t (*count)(const tercel_model *);
    const tercel_port *(*port)(const tercel_model *, size_t);
} side;

static const side input_side = {"input", tercel_model_input_count, tercel_model_input};
static const side output_side = {"output", tercel_model_output_count, tercel_model_output};

/* A stored name decides where a tensor belongs; without a known one, its number does. */
static size_t port_for(const tercel_model *model, const side *ports, const tc_array *array,
                       size_t number) {
    const tercel_port *numbered = ports->port(model, number);
    if (!array->name || (numbered && strcmp(numbered->name, array->name) == 0)) return number;
    for (size_t i = 0; i < ports->count(model); i++)
        if (strcmp(ports->port(model, i)->name, array->name) == 0) return i;
    return number;
}

static tc_exit read_tensor(const tercel_model *model, const side *ports, const char *path,
                           tc_array **arrays) {
    const size_t number = strtoul(strrchr(path, '_') + 1, NULL, 10);
    tc_bytes bytes;
    TC_NEED(tc_read_file(path, &bytes));
    tc_array *array = NULL;
    const tc_exit status = tc_pb_decode(bytes, ports->port(model, number), &array);
    free(bytes.data);
    TC_NEED(tc_about(path, status));
    const size_t index = port_for(model, ports, array, number);
    if (index < ports->count(model) && !arrays[index]) {
        arrays[index] = array;
        return TC_EXIT_OK;
    }
    tc_array_free(array);
    return TC_REFUSE("%s: the model has no %s left for it", path, ports->noun);
}

/* Fills `arrays`, which has a place for each port. */
static tc_exit read_side(const tercel_model *model, const side *ports, const char *data_set,
                         tc_array **arrays) {
    tc_list paths = {0};
    char *pattern = tc_text("%s_[0-9]*.pb", ports->noun);
    tc_exit status = list_folder(data_set, pattern, tc_is_file, &paths);
    for (size_t i = 0; i < paths.count && status == TC_EXIT_OK; i++)
        status = read_tensor(model, ports, paths.items[i], arrays);
    free(pattern);
    tc_list_clear(&paths, free);
    for (size_t i = 0; i < ports->count(model) && status == TC_EXIT_OK; i++)
        if (!arrays[i] && !(ports == &input_side && ports->port(model, i)->optional))
            status = TC_REFUSE("%s/%s_%zu.pb is missing, for '%s'", data_set, ports->noun, i,
                               ports->port(model, i)->name);
    return status;
}

static tc_exit run_data_set(tc_checker *check, const char *data_set, tc_array **inputs,
                            tc_array **expected) {
    static const tercel_tensor nothing = {TERCEL_INIT(tercel_tensor)};
    TC_NEED(read_side(check->model, &input_side, data_set, inputs));
    TC_NEED(read_side(check->model, &output_side, data_set, expected));
    for (size_t i = 0; i < tercel_model_input_count(check->model); i++)
        TC_NEED(tc_from_library(tercel_context_set_input(check->context,
                                                         tercel_model_input(check->model, i)->name,
                                                         inputs[i] ? &inputs[i]->view : &nothing)));
    const size_t count = tercel_model_output_count(check->model);
    const tercel_tensor **want = tc_zeroed(count, sizeof *want);
    for (size_t i = 0; i < count; i++) want[i] = &expected[i]->view;
    const tc_exit status = tc_checker_run(check, strrchr(data_set, '/') + 1, want);
    free(want);
    return status;
}

static tc_exit check_data_set(tc_checker *check, const char *data_set) {
    const size_t inputs = tercel_model_input_count(check->model);
    const size_t total = inputs + tercel_model_output_count(check->model);
    tc_array **arrays = tc_zeroed(total, sizeof *arrays);
    const tc_exit status = run_data_set(check, data_set, arrays, arrays + inputs);
    for (size_t i = 0; i < total; i++) tc_array_free(arrays[i]);
    free(arrays);
    return status;
}

/* The names stored in a data set's tensors. A file that is not a tensor is reported later. */
static void list_input_names(const char *data_set, tc_list *names) {
    tc_list paths = {0};
    (void)list_folder(data_set, "input_[0-9]*.pb", tc_is_file, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        tc_bytes bytes = {0};
        tc_array *array = NULL;
        if (tc_read_file(paths.items[i], &bytes) == TC_EXIT_OK &&
            tc_pb_decode(bytes, NULL, &array) == TC_EXIT_OK && array->name)
            tc_list_add(names, tc_text_copy(array->name));
        tc_array_free(array);
        free(bytes.data);
    }
    tc_list_clear(&paths, free);
}

tc_exit tc_check_case(const tc_case *test_case, const tc_check_settings *settings, json_t *result) {
    tc_checker check = {0};
    tc_list sets = {0}, names = {0};
    tc_check_settings own = *settings;
    own.engine.given_inputs = &names;
    tc_exit status = list_folder(test_case->folder, data_sets, tc_is_folder, &sets);
    if (status == TC_EXIT_OK && !sets.count)
        status = TC_REFUSE("it has no test_data_set_0 folder with inputs and expected outputs");
    if (status == TC_EXIT_OK) list_input_names(sets.items[0], &names);
    if (status == TC_EXIT_OK) status = tc_checker_open(test_case->model_path, &own, result, &check);
    for (size_t i = 0; i < sets.count && status == TC_EXIT_OK; i++)
        status = check_data_set(&check, sets.items[i]);
    tc_list_clear(&sets, free);
    tc_list_clear(&names, free);
    return tc_checker_close(&check, status);
}

tc_exit tc_claim_case(const tc_case *test_case) {
    tc_list sets = {0}, files = {0};
    (void)list_folder(test_case->folder, data_sets, tc_is_folder, &sets);
    for (size_t i = 0; i < sets.count; i++)
        (void)list_folder(sets.items[i], "*.pb", tc_is_file, &files);
    tc_exit status = tc_claim_input(test_case->model_path);
    for (size_t i = 0; i < files.count && status == TC_EXIT_OK; i++)
        status = tc_claim_input(files.items[i]);
    tc_list_clear(&sets, free);
    tc_list_clear(&files, free);
    return status;
}

/* Writes cases in ONNX's test layout. A folder appears only when it is complete. */
#pragma once

#include "engine/api/handles.h"

typedef struct tc_data_set {
    const tc_ports *ports;
    const tc_tensor *inputs, *outputs; /* one for each port */
} tc_data_set;

/* Refuses a path where anything but an empty folder is, or where none can be made. */
tc_status tc_check_case_folder(const char *folder);

tc_status tc_save_case(tc_pool *pool, const char *folder, const tc_document *document,
                       const tc_data_set *data);
tc_status tc_add_to_case(tc_pool *pool, const char *folder, const tc_data_set *data);

/* Finds the boxes and the masks among a run's outputs. */
#include "cli/detect/outputs.h"

#include "tercel/accuracy.h"

tc_exit tc_recognise_outputs(const tercel_model *model, const tercel_context *context,
                             tc_detector_outputs *found) {
    *found =
        (tc_detector_outputs){.context = context, .items = tercel_context_image_count(context)};
    for (size_t i = 0; i < tercel_model_output_count(model); i++) {
        const tercel_role role = tercel_context_output_role(context, i);
        if (role == TERCEL_ROLE_BOXES || role == TERCEL_ROLE_PACKED)
            found->boxes_name = tercel_model_output(model, i)->name;
        if (role != TERCEL_ROLE_MASKS) continue;
        const tercel_tensor *masks = tercel_context_output(context, i);
        found->mask_height = masks->shape[masks->rank - 2];
        found->mask_width = masks->shape[masks->rank - 1];
        TC_NEED(tc_array_convert(masks, TERCEL_FLOAT32, &found->masks));
    }
    return TC_EXIT_OK;
}

/* Lends a preset to the core's quantizer. */
#include "internal/pipeline.h"
#include "vision/presets/presets.h"
#include "vision/status.h"

tercel_status tercel_quantizer_use_preset(struct tercel_quantizer *quantizer, const char *preset) {
    TC_VISION_REQUIRE_POINTER(quantizer);
    const tc_fitted_preset *fitted;
    TC_VISION_TRY(tc_fit_preset(tc_quantizer_graph(quantizer), preset, NULL, NULL, &fitted));
    tc_quantizer_set_preset(quantizer, &fitted->preset);
    tc_fitted_preset_free(fitted);
    return TERCEL_OK;
}

// The controller's calls for the device, its ports and its profiles.
#include <mrc_ctl.h>
#include <spraynic/mrc_extensions.h>

#include <algorithm>

#include "lib/control/editor.h"
#include "lib/control/subscriber.h"
#include "lib/libmrc/context.h"

namespace spraynic::libmrc {
namespace {

template <typename Step>
int WithEditor(const char* call, const verbs::Context& owner, const void* attributes, Step step) {
  return Attempt(call, [&] {
    RETURN_IF_ERROR(owner.CheckOwned());
    RETURN_IF_ERROR(CheckGiven(attributes, "the place for the attributes"));
    ProcessDevice& process = owner.process_device();
    control::Editor editor(*process.subscriber().store(), process.options().control_scope(),
                           owner.device().link().port_count, process.options().nic.mrc.ev_count);
    return step(editor);
  });
}

template <typename Id, typename Attributes>
int Modify(const char* call, mrc_context* context, Id id, const Attributes* change, int mask) {
  return WithEditor(call, context->verbs, change,
                    [&](control::Editor& editor) { return editor.Modify(id, *change, mask); });
}

template <typename Id, typename Attributes>
int Query(const char* call, mrc_context* context, Id id, Attributes* out, int mask) {
  return WithEditor(call, context->verbs, out,
                    [&](const control::Editor& editor) { return editor.Query(id, *out, mask); });
}

}  // namespace

extern "C" {

void mrc_ctl_query_version(uint32_t* current_version, uint32_t* last_supported_version,
                           uint32_t* vendor_version, uint32_t* last_supported_vendor_version) {
  Give<uint32_t>(current_version, MRC_CTL_API_CURRENT_VERSION);
  Give<uint32_t>(last_supported_version, MRC_CTL_API_LAST_SUPPORTED_VERSION);
  Give<uint32_t>(vendor_version, MRC_CTL_VENDOR_API_CURRENT_VERSION);
  Give<uint32_t>(last_supported_vendor_version, MRC_CTL_VENDOR_API_LAST_SUPPORTED_VERSION);
}

int mrc_ctl_query_device(ibv_context* context, mrc_ctl_device_attr* ctl_attr) {
  if (!IsOurs(context)) {
    return Report(__func__, absl::UnimplementedError("the verbs context is not one of spraynic's"));
  }
  return WithEditor(__func__, verbs::Context::Of(context), ctl_attr,
                    [&](const control::Editor& editor) { return editor.QueryDevice(*ctl_attr); });
}

int mrc_ctl_query_device_ex(ibv_context* context, mrc_context* /*mcontext*/,
                            mrc_ctl_device_attr* ctl_attr, int* supported) {
  Give<int>(supported, IsOurs(context));
  return context == nullptr || IsOurs(context) ? mrc_ctl_query_device(context, ctl_attr) : 0;
}

int mrc_ctl_modify_port(mrc_context* context, uint8_t port_num, mrc_ctl_port_attr* attr,
                        int attr_mask) {
  return Modify(__func__, context, port_num, attr, attr_mask);
}

int mrc_ctl_query_port(mrc_context* context, uint8_t port_num, mrc_ctl_port_attr* attr,
                       int attr_mask) {
  return Query(__func__, context, port_num, attr, attr_mask);
}

int mrc_ctl_modify_ev_fmt_profile(mrc_context* mrc_ctx, uint64_t ev_fmt_profile_id,
                                  mrc_ctl_ev_fmt_profile_attr* attr, int attr_mask) {
  return Modify(__func__, mrc_ctx, ev_fmt_profile_id, attr, attr_mask);
}

int mrc_ctl_query_ev_fmt_profile(mrc_context* mrc_ctx, uint64_t ev_fmt_profile_id,
                                 mrc_ctl_ev_fmt_profile_attr* attr, int attr_mask) {
  return Query(__func__, mrc_ctx, ev_fmt_profile_id, attr, attr_mask);
}

int mrc_ctl_modify_ev_profile(mrc_context* mrc_ctx, uint64_t ev_profile_id,
                              mrc_ctl_ev_profile_attr* attr, int attr_mask) {
  return Modify(__func__, mrc_ctx, ev_profile_id, attr, attr_mask);
}

int mrc_ctl_query_ev_profile(mrc_context* mrc_ctx, uint64_t ev_profile_id,
                             mrc_ctl_ev_profile_attr* attr, int attr_mask) {
  return Query(__func__, mrc_ctx, ev_profile_id, attr, attr_mask);
}

int mrc_ctl_modify_cc_profile(mrc_context* mrc_ctx, uint64_t cc_profile_id,
                              mrc_ctl_cc_profile_attr* attr, int attr_mask) {
  return Modify(__func__, mrc_ctx, cc_profile_id, attr, attr_mask);
}

int mrc_ctl_query_cc_profile(mrc_context* mrc_ctx, uint64_t cc_profile_id,
                             mrc_ctl_cc_profile_attr* attr, int attr_mask) {
  return Query(__func__, mrc_ctx, cc_profile_id, attr, attr_mask);
}

int spraynic_mrc_list_profiles(mrc_context* context, spraynic_profile_kind kind, uint64_t* ids,
                               size_t capacity, size_t* count) {
  return WithEditor(__func__, context->verbs, count, [&](const control::Editor& editor) {
    if (kind > SPRAYNIC_PROFILE_CC) return absl::InvalidArgumentError("no such kind of profile");
    const std::vector<uint64_t> found =
        kind == SPRAYNIC_PROFILE_EV   ? editor.Ids<control::EvRecord>()
        : kind == SPRAYNIC_PROFILE_CC ? editor.Ids<control::CcRecord>()
                                      : editor.Ids<control::FormatRecord>();
    std::copy_n(found.begin(), std::min(capacity, found.size()), ids);
    *count = found.size();
    return absl::OkStatus();
  });
}

}  // extern "C"

}  // namespace spraynic::libmrc

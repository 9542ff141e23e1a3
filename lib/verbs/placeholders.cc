// The symbols of rdma-core 44 that this library does not implement. Programs, and the vendor
// libraries that they link, do not load unless each exists under its original version.
#include <cerrno>

// One function for each way of reporting EOPNOTSUPP. They ignore their arguments, which the C
// calling convention allows.
extern "C" {

int PlaceholderErrno() { return errno = EOPNOTSUPP; }

int PlaceholderMinusOne() {
  errno = EOPNOTSUPP;
  return -1;
}

void* PlaceholderNull() {
  errno = EOPNOTSUPP;
  return nullptr;
}

// For calls that have no way to fail, or no need to.
int PlaceholderNothing() { return 0; }

bool verbs_allow_disassociate_destroy = false;

}  // extern "C"

#define PLACEHOLDER(kind, symbol) asm(".symver Placeholder" #kind ", " symbol)

PLACEHOLDER(Nothing, "ibv_copy_path_rec_from_kern@@IBVERBS_1.0");
PLACEHOLDER(Nothing, "ibv_copy_path_rec_to_kern@@IBVERBS_1.0");
PLACEHOLDER(Nothing, "ibv_copy_qp_attr_from_kern@@IBVERBS_1.0");
PLACEHOLDER(MinusOne, "ibv_read_sysfs_file@@IBVERBS_1.0");
PLACEHOLDER(Nothing, "ibv_copy_ah_attr_from_kern@@IBVERBS_1.1");
PLACEHOLDER(Nothing, "ibv_dofork_range@@IBVERBS_1.1");
PLACEHOLDER(Nothing, "ibv_dontfork_range@@IBVERBS_1.1");
PLACEHOLDER(Errno, "ibv_resolve_eth_l2_from_gid@@IBVERBS_1.1");
PLACEHOLDER(Null, "ibv_import_device@@IBVERBS_1.10");
PLACEHOLDER(Null, "ibv_import_mr@@IBVERBS_1.10");
PLACEHOLDER(Null, "ibv_import_pd@@IBVERBS_1.10");
PLACEHOLDER(Errno, "ibv_query_ece@@IBVERBS_1.10");
PLACEHOLDER(Errno, "ibv_set_ece@@IBVERBS_1.10");
PLACEHOLDER(Nothing, "ibv_unimport_mr@@IBVERBS_1.10");
PLACEHOLDER(Nothing, "ibv_unimport_pd@@IBVERBS_1.10");
PLACEHOLDER(Null, "ibv_reg_dmabuf_mr@@IBVERBS_1.12");
PLACEHOLDER(Null, "ibv_import_dm@@IBVERBS_1.13");
PLACEHOLDER(Nothing, "ibv_unimport_dm@@IBVERBS_1.13");

// What vendors' providers use to reach the kernel.
PLACEHOLDER(Nothing, "__ioctl_final_num_attrs@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Nothing, "__verbs_log@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Null, "_verbs_init_and_alloc_context@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "execute_ioctl@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_advise_mr@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_alloc_dm@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_alloc_mw@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_alloc_pd@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_attach_mcast@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_close_xrcd@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_ah@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_counters@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_cq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_cq_ex@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_flow@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_flow_action_esp@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_qp@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_qp_ex@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_qp_ex2@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_rwq_ind_table@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_srq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_srq_ex@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_create_wq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_dealloc_mw@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_dealloc_pd@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_dereg_mr@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_ah@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_counters@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_cq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_flow@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_flow_action@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_qp@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_rwq_ind_table@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_srq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_destroy_wq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_detach_mcast@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_free_dm@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_get_context@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_modify_cq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_modify_flow_action_esp@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_modify_qp@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_modify_qp_ex@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_modify_srq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_modify_wq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_open_qp@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_open_xrcd@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_poll_cq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_post_recv@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_post_send@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_post_srq_recv@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_query_context@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_query_device_any@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_query_mr@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_query_port@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_query_qp@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_query_srq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_read_counters@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_reg_dm_mr@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_reg_dmabuf_mr@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_reg_mr@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_req_notify_cq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_rereg_mr@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Errno, "ibv_cmd_resize_cq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(MinusOne, "ibv_read_ibdev_sysfs_file@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Nothing, "verbs_init_cq@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Null, "verbs_open_device@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Nothing, "verbs_register_driver_34@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Nothing, "verbs_set_ops@@IBVERBS_PRIVATE_34");
PLACEHOLDER(Nothing, "verbs_uninit_context@@IBVERBS_PRIVATE_34");

// The interface of libibverbs 1.0, whose structures differ.
PLACEHOLDER(Nothing, "ibv_ack_async_event@IBVERBS_1.0");
PLACEHOLDER(Nothing, "ibv_ack_cq_events@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_alloc_pd@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_attach_mcast@IBVERBS_1.0");
PLACEHOLDER(MinusOne, "ibv_close_device@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_create_ah@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_create_cq@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_create_qp@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_create_srq@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_dealloc_pd@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_dereg_mr@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_destroy_ah@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_destroy_cq@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_destroy_qp@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_destroy_srq@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_detach_mcast@IBVERBS_1.0");
PLACEHOLDER(Nothing, "ibv_free_device_list@IBVERBS_1.0");
PLACEHOLDER(MinusOne, "ibv_get_async_event@IBVERBS_1.0");
PLACEHOLDER(MinusOne, "ibv_get_cq_event@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_get_device_guid@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_get_device_list@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_get_device_name@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_modify_qp@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_modify_srq@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_open_device@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_query_device@IBVERBS_1.0");
PLACEHOLDER(MinusOne, "ibv_query_gid@IBVERBS_1.0");
PLACEHOLDER(MinusOne, "ibv_query_pkey@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_query_port@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_query_qp@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_query_srq@IBVERBS_1.0");
PLACEHOLDER(Null, "ibv_reg_mr@IBVERBS_1.0");
PLACEHOLDER(Errno, "ibv_resize_cq@IBVERBS_1.0");
PLACEHOLDER(Nothing, "ibv_register_driver@IBVERBS_1.1");

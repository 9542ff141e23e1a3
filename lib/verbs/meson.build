# lib/libibverbs makes the library.
verbs_sources = files(
  'address_space.cc', 'addresses.cc', 'completion_channel.cc', 'context.cc', 'cq.cc',
  'cq_cursor.cc', 'device_list.cc', 'domains.cc', 'enumerations.cc', 'errors.cc', 'event_queue.cc',
  'events.cc', 'extensions.cc', 'memory.cc', 'placeholders.cc', 'post.cc', 'qp.cc', 'qp_request.cc',
  'queries.cc', 'send_batch.cc', 'srq.cc',
)

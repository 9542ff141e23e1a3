-- Wireshark dissectors for MRC 1.0 and UET 1.0. A field has the name that `spraynic decode` gives
-- it, after "mrc." or "uet.". Use Decode As for other UDP ports.

local MRC_PORT, UET_PORT, UET_IP_PROTOCOL = 4791, 4793, 253
local CRC_SIZE, TAG_SIZE, UDP_SIZE, ENTROPY_HEADER_SIZE = 4, 16, 8, 4

-- Numbers the words from `first` on. A dash is a value with no name.
local function names(first, words, into)
  local list = into or {}
  for word in words:gmatch("%S+") do
    if word ~= "-" then list[first] = word end
    first = first + 1
  end
  return list
end

-- The IP headers -----------------------------------------------------------------------------------

local ip_versions = { Field.new("ip.version"), Field.new("ipv6.version") }

-- The bytes from the innermost IP header to the end of `tvb`, and the outermost header's DSCP,
-- which is the one that a trimming switch sets.
local function envelope_of(tvb)
  local inner, outer
  for _, version in ipairs(ip_versions) do
    for _, found in ipairs({ version() }) do
      if found.offset < tvb:offset() then
        if not inner or found.offset > inner.offset then inner = found end
        if not outer or found.offset < outer.offset then outer = found end
      end
    end
  end
  if not inner then return nil, nil end
  return inner.source:raw(inner.offset, tvb:offset() + tvb:len() - inner.offset),
    outer.source(outer.offset, 2):bitfield(outer.value == 4 and 8 or 4, 6)
end

local function is_v4(packet) return bit.rshift(packet:byte(1), 4) == 4 end

-- A reflected CRC-32 with this polynomial, as a function of a string.
local function crc32(polynomial)
  local steps = {}
  for byte = 0, 255 do
    local crc = byte
    for _ = 1, 8 do crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) * polynomial) end
    steps[byte] = crc
  end
  local band, bxor, rshift = bit.band, bit.bxor, bit.rshift
  return function(bytes)
    local crc = 0xffffffff
    for i = 1, #bytes do crc = bxor(steps[band(bxor(crc, bytes:byte(i)), 0xff)], rshift(crc, 8)) end
    return bit.bnot(crc) % 0x100000000
  end
end

local function overwritten(bytes, offset, with)
  return bytes:sub(1, offset) .. with .. bytes:sub(offset + #with + 1)
end

-- Reading headers ----------------------------------------------------------------------------------

-- Adds the headers of one packet to its tree, and keeps their values by name.
local Reader = {}
Reader.__index = Reader

function Reader:add(name, range, value)
  self.values[name] = value
  return self.tree:add(self.protocol.fields[name], range, value)
end

-- For a value that is worked out from the packet.
function Reader:derive(name, value) self:add(name, self.tvb(0, 0), value):set_generated() end

function Reader:has(size) return self.at + size <= self.size end

-- Whether that much is left. Only trimming excuses a packet that lacks it.
function Reader:needs(size)
  if not (self:has(size) or self.trimmed) then self:malformed() end
  return self:has(size)
end

function Reader:malformed() self.tree:add_proto_expert_info(self.protocol.malformed) end

function Reader:bits(offset, count)
  local first = math.floor(offset / 8)
  local range = self.tvb(self.at + first, math.ceil((offset + count) / 8) - first)
  if count == 64 then return range:uint64(), range end
  return range:bitfield(offset % 8, count), range
end

-- `layout` lists name:bits from the most significant bit on. A dash skips bits.
function Reader:read(layout)
  local offset = 0
  for name, width in layout:gmatch("(%S+):(%d+)") do
    local count = tonumber(width)
    if name ~= "-" then
      local value, range = self:bits(offset, count)
      local kind = self.protocol.kinds[name]
      if kind == "bool" then value = value == 1 end
      if kind == "int16" then value = range:int() end
      self:add(name, range, value)
    end
    offset = offset + count
  end
end

-- Reads a header with `how`, a layout or a function, and moves past it. False if it is not whole.
function Reader:header(size, how)
  if not self:needs(size) then return false end
  if type(how) == "string" then self:read(how) else how(self) end
  self.at = self.at + size
  return true
end

function Reader:payload(padding)
  local size = self.size - self.at - padding
  if self.trimmed or size < 0 then return end
  self:derive("payload_length", size)
  if size > 0 then self.tree:add(self.protocol.fields.payload, self.tvb(self.at, size)) end
end

-- Sets the trailer aside. `matches(packet, trailer)` is given what precedes it, from the IP header.
function Reader:crc(matches)
  if self.trimmed or not self:has(CRC_SIZE) or self.tvb:len() < self.tvb:reported_len() then return end
  self.size = self.size - CRC_SIZE
  local trailer = self.tvb(self.size, CRC_SIZE)
  local item = self:add("crc", trailer, trailer:uint())
  if not (self.packet and self.protocol.proto.prefs.check_crc) then return end
  self:derive("crc_ok", matches(self.packet:sub(1, -CRC_SIZE - 1), trailer))
  if not self.values.crc_ok then item:add_proto_expert_info(self.protocol.bad_crc) end
end

function Reader:summarize(pinfo, opcode, shown)
  local words = { opcode }
  for name in shown:gmatch("%S+") do
    local value, kind = self.values[name], self.protocol.kinds[name]
    if value == true then
      table.insert(words, name)
    elseif value then
      table.insert(words, name .. "=" .. tostring(type(kind) == "table" and kind[value] or value))
    end
  end
  pinfo.cols.protocol = self.protocol.proto.name
  pinfo.cols.info = table.concat(words, " ")
end

local COMMON_FIELDS = {
  trimmed = { "Trimmed", "bool" },
  crc = { "CRC", "hex32" },
  crc_ok = { "CRC is right", "bool" },
  payload = { "Payload", "bytes" },
  payload_length = { "Payload length" },
  psn = { "PSN" },
  ack_request = { "Acknowledge now", "bool" },
  retransmission = { "Retransmission", "bool" },
  message_length = { "Message length" },
  answers_probe = { "Answers a probe", "bool" },
  probe_id = { "Probe ID" },
  mpr = { "Maximum PSN range, in 128s" },
  bitmap_offset = { "SACK offset", "int16" },
  bitmap = { "SACK bitmap", "hex64" },
  out_of_order = { "Packets out of order" },
  restore_window = { "Restore window", "bool" },
  window_penalty = { "Window penalty" },
  received_units = { "Bytes received, in 256s" },
}

local function make_field(filter, label, kind)
  if type(kind) == "table" then return ProtoField.uint8(filter, label, base.DEC, kind) end
  if kind == "hex32" then return ProtoField.uint32(filter, label, base.HEX) end
  if kind == "hex64" then return ProtoField.uint64(filter, label, base.HEX) end
  return ProtoField[kind or "uint32"](filter, label)
end

-- Each of `declared` is a label and a kind. Returns nothing if Wireshark has this protocol already,
-- and otherwise the protocol and a function that begins to read one of its packets.
local function define(name, title, declared)
  local made, proto = pcall(Proto, name, title)
  if not made then return end
  local protocol = { proto = proto, fields = {}, kinds = {} }
  for _, group in ipairs({ COMMON_FIELDS, declared }) do
    for field, about in pairs(group) do
      protocol.fields[field] = make_field(name .. "." .. field, about[1], about[2])
      protocol.kinds[field] = about[2]
    end
  end
  proto.fields = protocol.fields
  protocol.malformed = ProtoExpert.new(name .. ".malformed", "A header is cut short or unknown",
    expert.group.MALFORMED, expert.severity.ERROR)
  protocol.bad_crc = ProtoExpert.new(name .. ".bad_crc", "The CRC is wrong",
    expert.group.CHECKSUM, expert.severity.ERROR)
  proto.experts = { protocol.malformed, protocol.bad_crc }
  proto.prefs.check_crc = Pref.bool("Check the CRC", true, "Slow on large captures")
  proto.prefs.trimmed = Pref.uint("DSCP of a trimmed packet", 12)
  proto.prefs.trimmed_last_hop = Pref.uint("DSCP of a packet trimmed at the last hop", 16)

  return proto, function(tvb, tree)
    local packet, dscp = envelope_of(tvb)
    local reader = setmetatable({
      protocol = protocol, tvb = tvb, tree = tree:add(proto, tvb()), packet = packet, values = {},
      at = 0, size = tvb:len(),
      trimmed = dscp == proto.prefs.trimmed or dscp == proto.prefs.trimmed_last_hop,
    }, Reader)
    reader:derive("trimmed", reader.trimmed)
    return reader
  end
end

local udp_ports = DissectorTable.get("udp.port")

-- MRC (sections 6.2.2, 7.5.5 and 7.5.6) --------------------------------------------------------------

local MRC_OPCODES = names(0xc6, [[write_first write_middle write_last write_last_imm write_only
  write_only_imm - - - - - ack - - - - - - endpoint_request endpoint_response - - sack nack probe]])
local MRC_REASONS = names(1, [[trimmed trimmed_lasthop - - - no_bitmap no_pkt_buffer - - no_resource
  psn_oor_window]], { [0x19] = "unexp_event" })
local SYNDROMES = names(0, ("ack "):rep(32) .. ("receiver_not_ready "):rep(32),
  names(0x60, "sequence_error invalid_request remote_access_error remote_operation_error"))

local mrc, begin_mrc = define("mrc", "Multipath Reliable Connection", {
  opcode = { "Opcode", MRC_OPCODES },
  solicited = { "Solicited event", "bool" },
  pad = { "Pad count" },
  pkey = { "Partition key", "hex32" },
  qpn = { "Destination QP" },
  has_timestamp = { "Has a timestamp header", "bool" },
  rqmsn = { "Receive queue MSN" },
  msn = { "MSN" },
  timestamp = { "Timestamp" },
  timestamp_private_units = { "Timestamp is in private units", "bool" },
  address = { "Virtual address", "hex64" },
  rkey = { "Remote key", "hex32" },
  immediate = { "Immediate data", "hex32" },
  syndrome = { "Syndrome", SYNDROMES },
  mark = { "Path mark", names(0, "none skip_once always_skip") },
  ack_offset = { "Offset of the PSN answered", "int16" },
  echoed_entropy = { "Echoed entropy", "hex32" },
  requester_qpn = { "Requester's QP" },
  responder_qpn = { "Responder's QP" },
  cumulative_psn = { "Cumulative PSN" },
  cc_type = { "Congestion control type" },
  reason = { "NACK reason", MRC_REASONS },
  nack_psn = { "PSN refused" },
  operation = { "Operation", names(0, "port_status ev_probe") },
  port_mask = { "Port mask", "hex32" },
})

local BTH = [[opcode:8 solicited:1 -:1 pad:2 -:4 pkey:16 -:8 qpn:24
  ack_request:1 -:1 retransmission:1 has_timestamp:1 -:4 psn:24]]
local QPNS = " requester_qpn:16 responder_qpn:16 "

local function read_timestamp(reader)
  if reader:bits(28, 4) == 1 then reader:read("timestamp:16 timestamp_private_units:1") end
end

local function read_write(reader, opcode)
  local whole = reader:header(4, "rqmsn:16 msn:16")
    and (not reader.values.has_timestamp or reader:header(4, read_timestamp))
    and reader:header(16, "address:64 rkey:32 message_length:32")
    and (not opcode:find("_imm$") or reader:header(4, "immediate:32"))
  if whole then reader:payload(reader.values.pad) end
end

local MRC_HEADERS = {
  ack = function(reader) return reader:header(4, "syndrome:8 msn:24") end,
  sack = function(reader)
    return reader:header(28, "-:9 mark:2 -:3 answers_probe:1 -:1 ack_offset:16 echoed_entropy:32"
        .. QPNS .. "-:8 cumulative_psn:24 cc_type:4 -:4 mpr:8 bitmap_offset:16 bitmap:64")
      and reader.values.cc_type == 0
      and reader:header(8, [[timestamp:16 -:1 out_of_order:15 restore_window:1 window_penalty:7
        received_units:24]])
  end,
  nack = function(reader)
    return reader:header(20, "-:16 reason:8 -:8 echoed_entropy:32" .. QPNS
      .. "-:8 nack_psn:24 -:16 timestamp:16")
  end,
  probe = function(reader)
    return reader:header(12, "-:32 probe_id:16 -:16" .. QPNS) and reader:header(4, read_timestamp)
  end,
  endpoint_request = function(reader)
    return reader:header(12, "-:14 operation:2 -:16 port_mask:32") and reader:header(4, read_timestamp)
  end,
  endpoint_response = function(reader) return reader:header(36, "-:12 operation:2 -:210 timestamp:16") end,
}

local ethernet_crc = crc32(0xedb88320)

-- The ICRC takes as ones whatever a switch may change.
local function icrc_matches(packet, trailer)
  local udp = is_v4(packet) and 20 or 40
  if is_v4(packet) then
    for _, at in ipairs({ 1, 8, 10, 11 }) do packet = overwritten(packet, at, "\255") end
  else
    packet = overwritten(overwritten(packet, 0, "\111\255\255\255"), 7, "\255")
  end
  packet = overwritten(overwritten(packet, udp + 6, "\255\255"), udp + UDP_SIZE + 4, "\255")
  return ethernet_crc(("\255"):rep(8) .. packet) == trailer:le_uint()
end

if mrc then
  -- MRC shares its port with RoCEv2, and has the opcodes that begin with binary 110.
  local roce = udp_ports:get_dissector(MRC_PORT)
  function mrc.dissector(tvb, pinfo, tree)
    if tvb:len() == 0 or tvb(0, 1):bitfield(0, 3) ~= 6 then
      return roce and roce:call(tvb, pinfo, tree) or 0
    end
    local reader = begin_mrc(tvb, tree)
    local opcode = MRC_OPCODES[reader:bits(0, 8)] or "unknown"
    if reader:header(12, BTH) then
      reader:crc(icrc_matches)
      if opcode:find("^write") then read_write(reader, opcode) end
      if MRC_HEADERS[opcode] then MRC_HEADERS[opcode](reader) end
    end
    reader:summarize(pinfo, opcode, [[qpn psn payload_length syndrome cumulative_psn reason nack_psn
      operation retransmission trimmed]])
    return tvb:len()
  end
  udp_ports:add(MRC_PORT, mrc)
end

-- UET ------------------------------------------------------------------------------------------------

local PDS_TYPES = names(1, [[tss rud_request rod_request rudi_request rudi_response uud_request ack
  ack_cc ack_ccx nack control nack_ccx rud_cc_request rod_cc_request]])
local NEXT_HEADERS = names(0, [[none small_request medium_request request response data_response
  small_data_response]])
local CONTROLS = names(0, [[noop ack_request clear_command clear_request close_command close_request
  probe credit credit_request negotiation]])
local NACK_CODES = names(1, [[trimmed trimmed_lasthop trimmed_ack no_pdc_avail no_ccc_avail no_bitmap
  no_pkt_buffer no_gtd_del_avail no_ses_msg_avail no_resource psn_oor_window - rod_ooo inv_dpdcid
  pdc_hdr_mismatch closing closing_in_err pkt_not_rcvd gtd_resp_unavail ack_with_data invalid_syn
  pdc_mode_mismatch new_start_psn rcvd_ses_procg unexp_event rcvr_infer_loss]],
  names(0xfd, ("experimental "):rep(3)))
local SES_OPCODES = names(0, [[no_op write read atomic fetching_atomic send rendezvous_send
  datagram_send deferrable_send tagged_send rendezvous_tsend deferrable_tsend deferrable_rtr
  tsend_atomic tsend_fetch_atomic msg_error]])
local RESPONSES = names(0, "default_response response response_w_data no_response")
local RETURN_CODES = names(0, [[null ok bad_generation disabled disabled_gen no_match unsupported_op
  unsupported_size at_invalid at_perm at_ats_error at_no_trans at_out_of_range host_poisoned
  host_unsuccess_cmpl amo_unsupported_op amo_unsupported_dt amo_unsupported_size amo_unaligned
  amo_fp_nan amo_fp_underflow amo_fp_overflow amo_fp_inexact perm_violation op_violation bad_index
  bad_pid bad_job_id bad_mkey bad_addr cancelled undeliverable uncor uncor_trnsnt too_long
  initiator_error dropped]])
local ATOMIC_OPS = names(0, [[min max sum diff prod lor land bor band lxor bxor read write cswap
  cswap_ne cswap_le cswap_lt cswap_ge cswap_gt mswap inval]])
local ATOMIC_TYPES = names(0, [[int8 uint8 int16 uint16 int32 uint32 int64 uint64 int128 uint128
  float double float_complex double_complex long_double long_double_complex bfloat16 float16]])

local uet, begin_uet = define("uet", "Ultra Ethernet Transport", {
  opcode = { "Operation, or kind of packet", "string" },
  entropy = { "Entropy" },
  tss_key = { "Key number" },
  tss_domain = { "Secure domain" },
  tss_source = { "Secure source", "hex32" },
  tss_epoch = { "Epoch" },
  tss_counter = { "Counter", "uint64" },
  tss_encrypted = { "Encrypted headers and payload", "bytes" },
  tss_tag = { "Authentication tag", "bytes" },
  pds_type = { "PDS type", PDS_TYPES },
  next_header = { "Next header", NEXT_HEADERS },
  control = { "Control type", CONTROLS },
  syn = { "SYN", "bool" },
  rod = { "Opens a ROD PDC", "bool" },
  marked = { "The request was ECN-marked", "bool" },
  please_close = { "Please close", "bool" },
  please_clear = { "Please clear", "bool" },
  about_rudi = { "About a RUDI packet", "bool" },
  source_pdc = { "Source PDC" },
  destination_pdc = { "Destination PDC" },
  start_psn = { "Start PSN" },
  clear_psn = { "Clear PSN" },
  ack_psn = { "PSN answered" },
  bitmap_psn = { "SACK base wanted" },
  ccc_id = { "Congestion control context" },
  credit = { "Credit, in 256s" },
  credit_target = { "Credit target, in 256s" },
  control_payload = { "Control payload" },
  cc_type = { "Congestion control type", names(0, "nscc credit") },
  service_time = { "Service time, in 128 ns" },
  reason = { "NACK code", NACK_CODES },
  vendor_code = { "Vendor's code" },
  nack_payload = { "NACK payload" },
  request = { "Request", SES_OPCODES },
  delivery_complete = { "Delivery complete", "bool" },
  initiator_error = { "Initiator error", "bool" },
  relative = { "Relative address", "bool" },
  has_header_data = { "Has header data", "bool" },
  last = { "End of message", "bool" },
  first = { "Start of message", "bool" },
  message_id = { "Message ID" },
  generation = { "Resource index generation" },
  job = { "JobID" },
  pid = { "PIDonFEP" },
  resource_index = { "Resource index" },
  buffer_offset = { "Buffer offset", "hex64" },
  initiator = { "Initiator" },
  match_bits = { "Match bits or memory key", "hex64" },
  header_data = { "Header data", "hex64" },
  part_length = { "Length of this part" },
  message_offset = { "Message offset" },
  atomic_op = { "Atomic operation", ATOMIC_OPS },
  atomic_type = { "Atomic datatype", ATOMIC_TYPES },
  eager_length = { "Eager length" },
  read_generation = { "Generation to read from" },
  read_pid = { "PIDonFEP to read from" },
  read_resource_index = { "Resource index to read from" },
  read_offset = { "Offset to read from", "hex64" },
  read_key = { "Key to read with", "hex64" },
  list = { "List", names(0, "expected overflow") },
  response = { "Response", RESPONSES },
  return_code = { "Return code", RETURN_CODES },
  response_message_id = { "Message ID of the response" },
  modified_length = { "Modified length" },
  request_psn = { "PSN of the request" },
})

local function derive_psn(reader, name, offset)
  reader:derive(name, (reader.values.psn + offset) % 0x100000000)
end

local function psn_offset(reader) return reader.tvb(reader.at + 2, 2):int() end

-- Of requests and control packets, from the flags to the PDC IDs.
local function read_numbered(reader)
  reader:read("-:11 retransmission:1 ack_request:1 syn:1 -:18 psn:32 source_pdc:16")
  if reader.values.syn then
    derive_psn(reader, "start_psn", -reader:bits(84, 12))
  else
    reader:read("-:80 destination_pdc:16")
  end
end

local function read_pds_request(reader)
  read_numbered(reader)
  derive_psn(reader, "clear_psn", psn_offset(reader))
end

local CREDIT_TARGET = "-:96 ccc_id:8 credit_target:24"

local function read_pds_cc_request(reader)
  read_pds_request(reader)
  reader:read(CREDIT_TARGET)
end

local CONTROL_PAYLOADS = {
  ack_request = "-:112 message_id:16",
  clear_command = "-:96 clear_psn:32",
  clear_request = "-:96 clear_psn:32",
  probe = "-:16 probe_id:16 -:64 bitmap_psn:32",
  credit = "-:96 credit:24",
  credit_request = CREDIT_TARGET,
}

local function read_control(reader)
  reader:read("-:10 rod:1")
  read_numbered(reader)
  reader:read(CONTROL_PAYLOADS[CONTROLS[reader.values.control]] or "-:96 control_payload:32")
end

local function read_ack(reader)
  reader:read([[-:10 marked:1 retransmission:1 answers_probe:1 please_close:1 please_clear:1 -:17
    psn:32 source_pdc:16 destination_pdc:16]])
  if reader.values.answers_probe then
    reader:read("-:16 probe_id:16")
  else
    derive_psn(reader, "ack_psn", psn_offset(reader))
  end
end

local function read_sack(reader)
  read_ack(reader)
  reader:read("-:104 mpr:8 bitmap_offset:16 bitmap:64")
end

local CC_STATES = {
  [0] = "-:192 service_time:16 restore_window:1 window_penalty:7 received_units:24 out_of_order:16",
  [1] = "-:192 credit:24 -:24 out_of_order:16",
}

local function read_ack_cc(reader)
  read_sack(reader)
  reader:read("-:96 cc_type:4")
  reader:read(CC_STATES[reader.values.cc_type] or "")
end

local NACK = [[-:10 marked:1 retransmission:1 about_rudi:1 -:3 reason:8 vendor_code:8 psn:32
  source_pdc:16 destination_pdc:16 nack_payload:32]]

-- The size of each, and how to read what follows its type and next header.
local PDS_HEADERS = {
  rud_request = { 12, read_pds_request },
  rod_request = { 12, read_pds_request },
  rud_cc_request = { 16, read_pds_cc_request },
  rod_cc_request = { 16, read_pds_cc_request },
  rudi_request = { 8, "-:11 retransmission:1 -:20 psn:32" },
  rudi_response = { 8, "-:10 marked:1 retransmission:1 -:20 psn:32" },
  uud_request = { 4, "" },
  ack = { 12, read_ack },
  ack_cc = { 32, read_ack_cc },
  ack_ccx = { 40, read_sack },
  nack = { 16, NACK },
  nack_ccx = { 32, NACK },
  control = { 16, read_control },
}

-- The first 12 bytes of a request, whose third and fourth depend on its size.
local function request_start(middle)
  return "-:2 request:6 -:2 delivery_complete:1 initiator_error:1 relative:1 has_header_data:1 "
    .. "last:1 first:1 " .. middle .. " generation:8 job:24 -:4 pid:12 -:4 resource_index:12 "
end

local function read_standard_request(reader)
  reader:read(request_start("message_id:16") .. "buffer_offset:64 initiator:32 match_bits:64")
  if not reader.values.first then
    reader:read("-:274 part_length:14 message_offset:32")
  elseif reader.values.has_header_data then
    reader:read("-:256 header_data:64")
  end
  reader:read("-:320 message_length:32")
end

local OPTIMIZED_START = request_start("-:2 message_length:14")

local function read_medium_request(reader)
  reader:read(OPTIMIZED_START)
  local word = reader.values.has_header_data and "header_data" or "buffer_offset"
  reader:read("-:96 " .. word .. ":64 initiator:32 match_bits:64")
end

local RESPONSE_START = "list:2 response:6 -:2 return_code:6 "

local SES_HEADERS = {
  small_request = { 20, OPTIMIZED_START .. "buffer_offset:64" },
  medium_request = { 32, read_medium_request },
  request = { 44, read_standard_request },
  response = { 12, RESPONSE_START .. "message_id:16 generation:8 job:24 modified_length:32" },
  data_response = { 20, RESPONSE_START .. [[response_message_id:16 -:8 job:24 message_id:16 -:2
    part_length:14 modified_length:32 message_offset:32]] },
  small_data_response = { 12, RESPONSE_START .. "-:2 part_length:14 -:8 job:24 request_psn:32" },
}

local function read_extension(reader, request)
  if request:find("atomic$") then return reader:header(4, "atomic_op:8 atomic_type:8") end
  return not request:find("^rendezvous") or reader:header(24, [[eager_length:32 read_generation:8
    read_pid:12 read_resource_index:12 read_offset:64 read_key:64]])
end

local function read_listed(reader, header)
  if header then return reader:header(header[1], header[2]) end
  reader:malformed()
  return false
end

local function name_in(list, value) return list[value] or string.format("0x%02x", value) end

-- Returns the packet's opcode.
local function read_plain(reader, pds_type)
  local values = reader.values
  reader:read(pds_type == "control" and "pds_type:5 control:4" or "pds_type:5 next_header:4")
  if not read_listed(reader, PDS_HEADERS[pds_type]) then return pds_type end
  if values.control then return name_in(CONTROLS, values.control) end
  local next_header = NEXT_HEADERS[values.next_header]
  if next_header == "none" or not read_listed(reader, SES_HEADERS[next_header]) then return pds_type end
  local request = values.request and name_in(SES_OPCODES, values.request)
  if not request or read_extension(reader, request) then reader:payload(0) end
  return request or (pds_type:find("^ack") and pds_type) or name_in(RESPONSES, values.response)
end

local function read_tss(reader)
  local has_source = reader:bits(5, 1) == 1
  local whole = reader:header(4, "-:7 tss_key:1 tss_domain:24")
    and (not has_source or reader:header(4, "tss_source:32"))
    and reader:header(8, function()
      reader:read("tss_epoch:16")
      local counter = reader.tvb(reader.at + 2, 6)
      reader:add("tss_counter", counter, counter:uint64())
    end)
  if not whole or reader.trimmed or not reader:has(TAG_SIZE + 1) then return end
  local fields, tag = reader.protocol.fields, reader.size - TAG_SIZE
  reader.tree:add(fields.tss_encrypted, reader.tvb(reader.at, tag - reader.at))
  reader.tree:add(fields.tss_tag, reader.tvb(tag, TAG_SIZE))
end

local castagnoli_crc = crc32(0x82f63b78)

local function ip_only(packet) return packet:byte(is_v4(packet) and 10 or 7) == UET_IP_PROTOCOL end

-- It covers the packet from the IP source address on, with the UDP checksum as zero.
local function trailer_matches(packet, trailer)
  local v4 = is_v4(packet)
  if not ip_only(packet) then packet = overwritten(packet, (v4 and 20 or 40) + 6, "\0\0") end
  return castagnoli_crc(packet:sub(v4 and 13 or 9)) == trailer:uint()
end

if uet then
  function uet.dissector(tvb, pinfo, tree)
    local reader = begin_uet(tvb, tree)
    local opcode = "unknown"
    if reader.packet and ip_only(reader.packet) then reader:header(ENTROPY_HEADER_SIZE, "entropy:16") end
    if reader:needs(2) then
      opcode = name_in(PDS_TYPES, (reader:bits(0, 5)))
      if opcode == "tss" then
        read_tss(reader)
      else
        reader:crc(trailer_matches)
        opcode = read_plain(reader, opcode)
      end
      reader:derive("opcode", opcode)
    end
    reader:summarize(pinfo, opcode, [[psn source_pdc destination_pdc syn ack_psn reason return_code
      message_id payload_length tss_counter retransmission trimmed]])
    return tvb:len()
  end
  udp_ports:add(UET_PORT, uet)
  DissectorTable.get("ip.proto"):add(UET_IP_PROTOCOL, uet)
end

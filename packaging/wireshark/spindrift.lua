-- A Wireshark dissector for Spindrift's wire format, version 2: the transport (spindrift.*) of docs/protocol.md
-- and the records (spindrift.record.*) of docs/protocol-messages.md. docs/wireshark.md says how to use it.

local proto = Proto("spindrift", "Spindrift")

local VERSION, HEADER_BYTES, MAX_PACKET_BYTES, PIECE_BYTES = 2, 32, 9216, 1024
local HELLO_BYTES, SEAL_BYTES, CHECKSUM_BYTES, RANGE_BYTES = 72, 24, 4, 24

-- Wireshark's releases embed Lua 5.1 to 5.4, which share no bit operators.
local function has(flags, mask) return math.floor(flags / mask) % 2 == 1 end

local function numbered(first, names)
  local by_number = {}
  for index, name in ipairs(names) do by_number[first + index - 1] = name end
  return by_number
end

---------------------------------------------------------------------------------------------------------------------
-- Fields

local fields, widths = {}, {}

local function define(name, kind, ...) fields[name] = ProtoField[kind]("spindrift." .. name, ...) end

local function integer(name, bytes, label, radix, names)
  define(name, "uint" .. 8 * bytes, label, radix or base.DEC, names)
  widths[name] = bytes
end

local PACKET_FLAGS = {"Hello", "Ack", "Data", "Echo", "Ack now", "End of burst", "Backlog", "Probe", "Closing", "Ping",
                      "Pong", "Padded", "Challenge", "Checksummed", "Sealed", "Reset"}
local FLAG, flag_keys = {}, {}
for index, label in ipairs(PACKET_FLAGS) do
  local key = label:lower():gsub(" ", "_")
  FLAG[key], flag_keys[index] = math.floor(2 ^ (index - 1)), key
  define("flags." .. key, "bool", label, 16, nil, FLAG[key])
end

integer("version", 1, "Version")
integer("rail", 1, "Rail")
integer("length", 2, "Length")
integer("flags", 2, "Flags", base.HEX)
integer("path", 1, "Path")
integer("echo_path", 1, "Echoed path")
integer("attempt", 1, "Attempt")
define("pieces", "uint8", "Pieces", base.DEC, nil, 0xf0)
define("piece", "uint8", "Piece", base.DEC, nil, 0x0f)
integer("destination", 8, "Destination's incarnation", base.HEX)
integer("pairing", 8, "Pairing", base.HEX)
integer("sequence", 4, "Sequence number")
integer("queue", 1, "Queue")
integer("patience", 1, "Patience, in 16 us")
integer("token", 4, "Token", base.HEX)
define("piece_data", "bytes", "Piece of the chunks")
define("padding", "bytes", "Padding")
define("encrypted", "bytes", "Encrypted sections")
integer("nonce", 8, "Nonce")
define("seal", "bytes", "Authentication tag")
integer("checksum", 4, "CRC32C (not verified)", base.HEX)

integer("datagram.source", 8, "Sender's incarnation", base.HEX)
integer("datagram.data", 8, "Completion data", base.HEX)
integer("datagram.has_data", 4, "Has completion data")
define("datagram.payload", "bytes", "Datagram")

define("hello", "none", "Hello")
integer("hello.version", 1, "Address version")
integer("hello.max_packet", 2, "Largest packet")
integer("hello.host", 4, "Host", base.HEX)
integer("hello.incarnation", 8, "Incarnation", base.HEX)
integer("hello.key_fingerprint", 2, "Key fingerprint", base.HEX)
integer("hello.type", 1, "Address type", base.DEC, numbered(1, {"IPv4", "IPv6", "MAC"}))
integer("hello.rails", 1, "Rails")
integer("hello.port", 2, "Port")
define("hello.ipv4", "ipv4", "Address")
define("hello.ipv6", "ipv6", "Address")
define("hello.mac", "ether", "Address")
integer("hello.options", 2, "Options", base.HEX)
integer("hello.features", 4, "Features", base.HEX)
integer("hello.forgotten", 4, "Forgotten")
integer("hello.your_pairing", 8, "Destination's pairing", base.HEX)

define("ack", "none", "Acknowledgement")
integer("ack.next_expected", 4, "Next expected")
integer("ack.credit", 4, "Credit, bytes")
integer("ack.clock_ns", 4, "Clock, ns")
integer("ack.unread_ns", 4, "Unread, ns")
integer("ack.senders", 2, "Competing senders")
integer("ack.needless_repairs", 2, "Needless retransmissions")
integer("ack.receipts", 1, "Receipts")
integer("ack.runs", 1, "Runs")
integer("ack.direct_kib", 2, "Room in queue zero, KiB")
integer("ack.missing", 2, "Missing")
integer("ack.arrived", 2, "Arrived")
integer("ack.beyond_gap", 4, "First to arrive beyond the gap")
define("receipt", "none", "Receipt")
integer("receipt.sequence", 4, "Sequence number")
integer("receipt.held_ns", 4, "Held, ns")
integer("receipt.attempt", 1, "Attempt")
define("receipt.marked", "bool", "Congestion mark", 8, nil, 0x01)
define("receipt.duplicate", "bool", "Duplicate", 8, nil, 0x02)
define("receipt.early", "bool", "Its original was not yet acknowledged", 8, nil, 0x04)

define("chunk", "none", "Chunk")
integer("chunk.payload_bytes", 2, "Payload bytes")
integer("chunk.header_bytes", 1, "Header bytes")
integer("chunk.offset_bytes", 1, "Offset bytes")
integer("chunk.offset", 8, "Offset in the record")
define("chunk.header", "bytes", "Record header")
define("chunk.payload", "bytes", "Payload")

-- The fields of each type's header, in order. One that ends with "?" is present only with its flag.
local RECORDS = {
  {"Short message", "number tag? data?", flags = "tagged has_data"},
  {"Message", "number tag? data? length operation first_kib",
   flags = "tagged has_data answer_processed answer_received short_of_credit"},
  {"Grant", "operation receive bytes"},
  {"Bulk", "receive"},
  {"Credit", "limit"},
  {"Answer", "operation verdict"},
  {"Flush", "number operation"},
  {"Write", "number operation update data?", flags = "has_data part", ranges = true},
  {"Long write", "operation update data?", flags = "has_data part", ranges = true},
  {"Read", "number operation data?", flags = "has_data", ranges = true},
  {"Atomic", "number operation update? element op data?", flags = "fetch has_data", ranges = true},
  {"Reply", "operation offset"},
  {"Credit request", "limit"},
  {"Credit recall", ""},
  {"Credit return", "cost"},
}
local FLAG_OF_FIELD = {tag = 0x01, data = 0x02}
local function is_present(name, flags)
  if name == "update" then return not has(flags, 0x01) end  -- an atomic that fetches has none
  return has(flags, FLAG_OF_FIELD[name])
end
local record_names = {}
for number, record in ipairs(RECORDS) do record_names[number] = record[1] end

integer("record.type", 1, "Type", base.DEC, record_names)
integer("record.flags", 1, "Flags", base.HEX)
define("record.flags.tagged", "bool", "Tagged", 8, nil, 0x01)
define("record.flags.fetch", "bool", "Fetch", 8, nil, 0x01)
define("record.flags.has_data", "bool", "Has completion data", 8, nil, 0x02)
define("record.flags.answer_processed", "bool", "Answer when processed", 8, nil, 0x04)
define("record.flags.answer_received", "bool", "Answer when received", 8, nil, 0x08)
define("record.flags.short_of_credit", "bool", "Short of credit", 8, nil, 0x10)
define("record.flags.part", "uint8", "Range of this payload", base.DEC, nil, 0x0c)
integer("record.number", 4, "Number")
integer("record.tag", 8, "Tag", base.HEX)
integer("record.data", 8, "Completion data", base.HEX)
integer("record.length", 8, "Message length")
integer("record.operation", 4, "Operation", base.HEX)
integer("record.update", 2, "Update number")
integer("record.first_kib", 2, "First part, KiB")
integer("record.receive", 8, "Receive", base.HEX)
integer("record.bytes", 8, "Granted bytes")
integer("record.limit", 4, "Credit limit")
integer("record.cost", 4, "Returned credit")
integer("record.verdict", 1, "Verdict", base.DEC,
        numbered(0, {"Done", "No such key", "Out of range", "No access", "Device failed", "No device atomics"}))
integer("record.offset", 8, "Offset in what was fetched")
integer("record.element", 1, "Element", base.DEC, numbered(0, {
  "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float", "double", "complex float",
  "complex double", "long double", "complex long double", "int128", "uint128"}))
integer("record.op", 1, "Atomic operation", base.DEC, numbered(0, {
  "Minimum", "Maximum", "Sum", "Product", "Logical or", "Logical and", "Bitwise or", "Bitwise and", "Logical xor",
  "Bitwise xor", "Read", "Write", "Swap if equal", "Swap if not equal", "Swap if at most", "Swap if less",
  "Swap if at least", "Swap if greater", "Masked swap"}))
define("range", "none", "Range")
integer("range.key", 8, "Key", base.HEX)
integer("range.address", 8, "Address", base.HEX)
integer("range.bytes", 8, "Bytes")

proto.fields = fields

local malformed = ProtoExpert.new("spindrift.malformed", "Malformed packet", expert.group.MALFORMED,
                                  expert.severity.ERROR)
local repeated = ProtoExpert.new("spindrift.repeat", "Repeats an earlier packet", expert.group.SEQUENCE,
                                 expert.severity.NOTE)
proto.experts = {malformed, repeated}

---------------------------------------------------------------------------------------------------------------------
-- A reader of the bytes from `at` to `limit`. It throws a Stop where they end, or where the capture does.

local Stop, Reader = {}, {}
Reader.__index = Reader

local function stop(reason) error(setmetatable({reason = reason}, Stop), 0) end

local function new_reader(tvb, at, limit) return setmetatable({tvb = tvb, at = at, limit = limit}, Reader) end

function Reader:left() return self.limit - self.at end

-- A reader of the next bytes, which this one passes.
function Reader:part(bytes)
  if bytes > self:left() then stop("a section is cut short") end
  self.at = self.at + bytes
  return new_reader(self.tvb, self.at - bytes, self.at)
end

function Reader:take(bytes)
  local part = self:part(bytes)
  if part.limit > self.tvb:len() then stop() end
  return self.tvb(part.at, bytes)
end

-- Returns the value, which is exact up to 53 bits, then the item and its bytes.
function Reader:integer(tree, name, bytes)
  local range = self:take(bytes or widths[name])
  local value = range:len() == 8 and range:le_uint64():tonumber() or range:le_uint()
  return value, tree:add_le(fields[name], range), range
end

function Reader:integers(tree, prefix, names)
  for name in names:gmatch("%S+") do self:integer(tree, prefix .. name) end
end

-- Adds an item for all that is left and was captured, and passes nothing.
function Reader:mark(tree, name)
  local bytes = math.min(self.limit, self.tvb:len()) - self.at
  if bytes > 0 then return tree:add(fields[name], self.tvb(self.at, bytes)) end
  return tree
end

---------------------------------------------------------------------------------------------------------------------
-- Records

-- Returns its name. The carrier takes any header, so one that is not a record's is shown as bytes.
local function dissect_record(reader, tree)
  local record = reader:left() >= 2 and RECORDS[new_reader(reader.tvb, reader.at, reader.limit):take(1):uint()]
  if not record then
    reader:mark(tree, "chunk.header")
    return "Unknown record"
  end
  reader:integer(tree, "record.type")
  local flags, flags_item, flags_range = reader:integer(tree, "record.flags")
  for name in (record.flags or ""):gmatch("%S+") do flags_item:add(fields["record.flags." .. name], flags_range) end
  for name, optional in record[2]:gmatch("([%a_]+)(%??)") do
    if optional == "" or is_present(name, flags) then reader:integer(tree, "record." .. name) end
  end
  while record.ranges and reader:left() > 0 do
    local range = reader:part(RANGE_BYTES)
    range:integers(range:mark(tree, "range"), "range.", "key address bytes")
  end
  if reader:left() > 0 then stop("a record's header is too long") end
  return record[1]
end

local function dissect_chunks(reader, tree, summary)
  local counts, order = {}, {}
  repeat
    local start = reader.at
    local chunk = reader:mark(tree, "chunk")
    local payload_bytes = reader:integer(chunk, "chunk.payload_bytes")
    local header_bytes = reader:integer(chunk, "chunk.header_bytes")
    local offset_bytes = reader:integer(chunk, "chunk.offset_bytes")
    if offset_bytes ~= 0 and offset_bytes ~= 4 and offset_bytes ~= 8 then stop("an offset is not 4 or 8 bytes wide") end
    local offset = offset_bytes > 0 and reader:integer(chunk, "chunk.offset", offset_bytes) or 0
    local name = dissect_record(reader:part(header_bytes), chunk)
    local payload = reader:part(payload_bytes)
    payload:mark(chunk, "chunk.payload")
    chunk:set_len(math.min(reader.at, reader.tvb:len()) - start)
    chunk:append_text(string.format(": %s, %d bytes at %.0f", name, payload_bytes, offset))
    if not counts[name] then order[#order + 1] = name end
    counts[name] = (counts[name] or 0) + 1
  until reader:left() == 0 or reader.at >= reader.tvb:len()
  for _, name in ipairs(order) do summary[#summary + 1] = counts[name] > 1 and name .. " x" .. counts[name] or name end
end

---------------------------------------------------------------------------------------------------------------------
-- Packets

local LOCATORS = {{"hello.ipv4", 4}, {"hello.ipv6", 16}, {"hello.mac", 6}}

local function dissect_hello(reader, parent)
  local tree = reader:mark(parent, "hello")
  if reader:take(1):string() ~= "S" then stop("the hello holds no address") end
  reader:integers(tree, "hello.", "version max_packet host incarnation key_fingerprint")
  local locator = LOCATORS[reader:integer(tree, "hello.type")] or stop("the address has an unknown type")
  local rails = reader:integer(tree, "hello.rails")
  reader:integer(tree, "hello.port")
  local hosts = reader:part(32)
  for _ = 1, rails do tree:add(fields[locator[1]], hosts:take(locator[2])) end
  reader:integers(tree, "hello.", "options features forgotten your_pairing")
end

-- Returns the sequence number that follows it.
local function dissect_run(reader, tree, sequence)
  sequence = sequence + reader:integer(tree, "ack.missing")
  local arrived, item, range = reader:integer(tree, "ack.arrived")
  item:add(fields["ack.beyond_gap"], range, sequence % 2 ^ 32):set_generated()
  return sequence + arrived
end

local function dissect_ack(reader, parent, summary)
  local start = reader.at
  local tree = reader:mark(parent, "ack")
  local next_expected = reader:integer(tree, "ack.next_expected")
  reader:integers(tree, "ack.", "credit clock_ns unread_ns senders needless_repairs")
  local receipts = reader:integer(tree, "ack.receipts")
  local runs = reader:integer(tree, "ack.runs")
  if receipts > 16 or runs > 200 then stop("an acknowledgement is too long") end
  reader:integer(tree, "ack.direct_kib")
  summary[#summary + 1] = string.format("Ack=%.0f%s", next_expected, runs > 0 and " with gaps" or "")
  for _ = 1, receipts do
    local receipt = reader:part(10)
    local item = receipt:mark(tree, "receipt")
    receipt:integers(item, "receipt.", "sequence held_ns attempt")
    local flags = receipt:take(1)
    for name in ("marked duplicate early"):gmatch("%S+") do item:add(fields["receipt." .. name], flags) end
  end
  local sequence = next_expected
  for _ = 1, runs do sequence = dissect_run(reader, tree, sequence) end
  tree:set_len(math.min(reader.at, reader.tvb:len()) - start)
end

local function dissect_piece(reader, tree, piece, summary)
  local count, index = math.floor(piece / 16), piece % 16
  local fits = reader:left() == PIECE_BYTES or (index + 1 == count and reader:left() > 0 and reader:left() < PIECE_BYTES)
  if count < 2 or count > 9 or index >= count or not fits then stop("a piece has the wrong number or length") end
  reader:mark(tree, "piece_data")
  summary[#summary + 1] = string.format("Piece %d of %d", index + 1, count)
end

local function dissect_sections(reader, tree, flags, piece, summary)
  if has(flags, FLAG.hello) then dissect_hello(reader:part(HELLO_BYTES), tree) end
  if has(flags, FLAG.ack) then dissect_ack(reader, tree, summary) end
  if flags % FLAG.checksummed == 0 and not has(flags, FLAG.reset) then
    reader:integers(tree, "datagram.", "source data has_data")
    summary[#summary + 1] = string.format("Datagram of %d bytes", reader:left())
    reader:mark(tree, "datagram.payload")
  elseif not has(flags, FLAG.data) then
    if reader:left() > 0 and not has(flags, FLAG.padded) then stop("bytes are left over") end
    reader:mark(tree, "padding")
  elseif piece ~= 0 then
    dissect_piece(reader, tree, piece, summary)
  elseif reader:left() > 0 then
    dissect_chunks(reader, tree, summary)
  end
end

local IN_SUMMARY = {hello = true, probe = true, closing = true, ping = true, pong = true, padded = true,
                    challenge = true, reset = true, sealed = true}

local function dissect_packet(reader, tree, summary)
  reader:integers(tree, "", "version rail length")
  local flags, flags_item, flags_range = reader:integer(tree, "flags")
  for index, key in ipairs(flag_keys) do
    flags_item:add_le(fields["flags." .. key], flags_range)
    if IN_SUMMARY[key] and has(flags, FLAG[key]) then summary[#summary + 1] = PACKET_FLAGS[index] end
  end
  table.insert(summary, 1, "Path=" .. reader:integer(tree, "path"))
  if has(flags, FLAG.echo) then reader:integer(tree, "echo_path") else reader:part(1) end
  local attempt, attempt_item = reader:integer(tree, "attempt")
  local piece = reader:take(1)
  if piece:uint() ~= 0 then
    tree:add(fields.pieces, piece)
    tree:add(fields.piece, piece)
  end
  reader:integers(tree, "", "destination pairing")
  if has(flags, FLAG.data) then
    summary[#summary + 1] = string.format("Seq=%.0f", (reader:integer(tree, "sequence")))
    if attempt > 0 then
      attempt_item:add_proto_expert_info(repeated)
      summary[#summary + 1] = "Attempt=" .. attempt
    end
  elseif has(flags, FLAG.ping) or has(flags, FLAG.pong) or has(flags, FLAG.padded) then
    reader:integer(tree, "token")
  else
    reader:part(4)
  end
  reader:integers(tree, "", "queue patience")

  local sealed, checksummed = has(flags, FLAG.sealed), has(flags, FLAG.checksummed)
  local trailer_bytes = (sealed and SEAL_BYTES or 0) + (checksummed and CHECKSUM_BYTES or 0)
  local sections = reader:part(math.max(reader:left() - trailer_bytes, 0))
  if sealed then
    sections:mark(tree, "encrypted")
    reader:integer(tree, "nonce")
    reader:part(16):mark(tree, "seal")
  else
    dissect_sections(sections, tree, flags, piece:uint(), summary)
  end
  if checksummed then reader:integer(tree, "checksum") end
end

-- The length of the packet at `at`; or nothing, and why there is none.
local function packet_length(tvb, at)
  if tvb:len() - at < HEADER_BYTES then return nil, "the header is cut short" end
  if tvb(at, 1):uint() ~= VERSION then return nil, "the version is not 2" end
  local length = tvb(at + 2, 2):le_uint()
  if length < HEADER_BYTES or length > math.min(MAX_PACKET_BYTES, tvb:reported_len() - at) then
    return nil, "the length is wrong"
  end
  return length
end

-- With offload, one captured datagram holds a whole burst of packets.
function proto.dissector(tvb, pinfo, root)
  pinfo.cols.protocol = "Spindrift"
  local at, packets, info = 0, 0, nil
  repeat
    local length, reason = packet_length(tvb, at)
    local snapped = tvb:len() < tvb:reported_len() and tvb:len() - at < HEADER_BYTES
    local tree = root:add(proto, tvb(at, math.min(length or tvb:len(), tvb:len() - at)))
    local summary = {}
    if length then
      local whole, thrown = pcall(dissect_packet, new_reader(tvb, at, at + length), tree, summary)
      if not whole and getmetatable(thrown) ~= Stop then error(thrown, 0) end
      reason = not whole and thrown.reason
    end
    if reason and not snapped then
      tree:add_proto_expert_info(malformed, "Malformed: " .. reason)
      summary[#summary + 1] = "[Malformed]"
    end
    tree:append_text(", " .. table.concat(summary, " "))
    info = info or table.concat(summary, " ")
    at, packets = at + (length or tvb:len()), packets + 1
  until at >= tvb:len()
  pinfo.cols.info = packets > 1 and string.format("%s (and %d more packets)", info, packets - 1) or info
  return tvb:len()
end

-- Ports are arbitrary, so packets are known by their shape: lengths that add up, and the top bit of the pairing.
local function claim(tvb, pinfo, root)
  local at = 0
  repeat
    local length = packet_length(tvb, at)
    if not length or tvb(at + 25, 1):uint() < 0x80 then return false end
    at = at + length
  until at == tvb:reported_len() or (at + HEADER_BYTES > tvb:len() and tvb:len() < tvb:reported_len())
  proto.dissector(tvb, pinfo, root)
  return true
end

proto:register_heuristic("udp", claim)
DissectorTable.get("udp.port"):add_for_decode_as(proto)

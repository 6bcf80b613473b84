
-- Carries out a batch of calls, in order, with one read and one write of each key.
--
-- KEYS      the batch's distinct counters, and then its record if it has a number
-- ARGV[1]   four bytes for each op: its key, its parameters, how many calls it ends (more
--           than one stands for a run of equal calls), and whether it is the last on its key
-- ARGV[2]   the batch's number or 0, and how many seconds its record is kept. After those,
--           if any key has one, each key's floor: a time at which it is known to have been written
-- ARGV[3..] the distinct sets of parameters: everything about an op but its key
-- Returns   for each op its verdict, the state that it left, from which Go works out what
--           the caller is told, and when a log has room or how many of a run passed; and
--           then Redis's time. A sliding window gives when it has room in place of its part,
--           and a quota across regions what this region has charged
--
-- The record is the number and the reply of the sender's latest batch that wrote anything.
-- A number is carried out once: if it comes again, it gets the reply that it got before.

local texts, header = call('MGET', unpack(KEYS)), ARGV[2]
local number, keep_for = unpack_fields('<dd', header)
local record = number > 0 and texts[#KEYS]
if record and #record >= 16 and unpack_fields('<d', record) >= number then
  return record:sub(9)
end
local wrote = ARGV[1] == '' -- an empty batch is sent to use up its number

local all_params = { 0 }
for i = 3, #ARGV do
  local verb, kind, flags, refusal, now, cost, amount, window, size, slack, lease, mark, charged =
    unpack_fields('<BBBBddddddddd', ARGV[i])
  all_params[i - 2] = {
    verb = verb, kind = kind, algorithm = false, shadow = flags % 2 == 1, refusal = refusal,
    now = now < 0 and server_now or now, cost = cost, amount = amount, window = window, size = size, slack = slack,
    takes_tokens = verb == TAKE and kind == TOKEN and cost > 0 and flags % 2 == 0 and refusal < TOO_COSTLY,
    lasts = kind == QUOTA or kind == PENALTY, has_entries = kind == LOG or kind == SLOTS,
    lease = lease, mark = mark, charged = charged, text = ARGV[i],
    -- Seconds that a key outlives its recovery. It expires in real time, which a set clock may lag behind.
    margin = now < 0 and 1 or 10,
  }
end

local steps, byte, counters, results, done = ARGV[1], string.byte, {}, { 0, 0 }, 0

-- The call in hand, with four places for each of its ops.
local pending, length = { 0, 0, 0, 0, 0 }, 0

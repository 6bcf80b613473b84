-- The files in this folder are joined, in order, into one script. It mirrors
-- package algo, where the reasons are given. Numbers here are doubles, which are
-- exact below 2^53.

local call, pcall_redis = redis.call, redis.pcall
local pack, unpack_fields, format = struct.pack, struct.unpack, string.format
local max, min = math.max, math.min

local FOREVER, MAX_USED, ESTIMATE = 2 ^ 52, 1e15, 1e6

-- Algorithms by algo.Kind. Each has these functions of a counter c and a recipe r:
--   load(key, text)       the counter, or nil if the key holds something else
--   advance(c, r)         false if it cannot be done
--   room, wait, recovery  as in Go
--   charge(c, r, cost)    what must happen before c.used grows
--   refund(c, r, amount)
--   save(c, ttl)
local kinds = {}

-- Divides a*b+add by c, for a c below 2^45.
local function mul_div(a, b, add, c)
  local sum, quotient, remainder = a * b + add, 0, 0
  if sum < 2 ^ 53 then
    remainder = sum % c
    quotient = (sum - remainder) / c
  elseif sum / c > 1.5 * FOREVER then
    quotient = FOREVER
  else
    -- Long multiplication in base 64, reduced by c at each digit so that it stays exact.
    local a_remainder = a % c
    local a_quotient = (a - a_remainder) / c
    for shift = 48, 0, -6 do
      local digit = (b - b % 2 ^ shift) / 2 ^ shift % 64
      sum = remainder * 64 + a_remainder * digit + (shift == 0 and add or 0)
      remainder = sum % c
      quotient = quotient * 64 + a_quotient * digit + (sum - remainder) / c
    end
  end
  if quotient >= FOREVER then
    return FOREVER, 0
  end
  return quotient, remainder
end

-- Returns nil for numbers that this script cannot have written.
local function counter(key, at, used, part, mark)
  if at >= 0 and at < 2 ^ 53 and used >= 0 and used <= MAX_USED and part >= 0 and mark >= 0 then
    return { key = key, at = at, used = used, part = part, mark = mark, recipe = false, dirty = false }
  end
end

local function next_mark(c)
  c.mark = max(c.mark + 1, c.at)
end

local function plain_room(c, r)
  return r.size - c.used
end

local function nothing() end

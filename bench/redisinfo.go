package main

import (
	"strconv"
	"strings"
)

func redisInfo(t *trial, section string) string {
	info, err := t.redis.Do("INFO", section).ToString()
	t.check(err)
	return info
}

// field returns the value on the first "name: value" line of text.
func field(text, name string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func infoField(t *trial, info, name string) float64 {
	value, err := strconv.ParseFloat(field(info, name), 64)
	t.check(err)
	return value
}

// redisSeconds returns the processor time that Redis has used, in its own code and in the kernel.
func redisSeconds(t *trial) float64 {
	info := redisInfo(t, "cpu")
	return infoField(t, info, "used_cpu_user") + infoField(t, info, "used_cpu_sys")
}

// flushRedis deletes every key and returns the bytes that this frees. It is one
// script so that the clients' buffers cannot change between the two readings.
func flushRedis(t *trial) float64 {
	const script = `
		local before = redis.call('INFO', 'memory')
		redis.call('FLUSHALL', 'SYNC')
		return {before, redis.call('INFO', 'memory')}`
	infos, err := t.redis.Do("EVAL", script, "0").AsStrSlice()
	t.check(err)
	return infoField(t, infos[0], "used_memory") - infoField(t, infos[1], "used_memory")
}

package policy

import "strings"

// linked puts keys in a limit that has plans and routes to name, starting at line 4, column 9.
func linked(keys string) string {
	return "plans: [free, pro]\n" +
		`routes: {login: POST /login, item: "/items/{id}", ping: {match: /ping, exempt: true}}` + "\n" + api(keys)
}

// identify lists sources from line 5, column 7.
func identify(sources ...string) string {
	return api("rate: 1/s") + "identify:\n  sources:\n    - " + strings.Join(sources, "\n    - ")
}

// respond puts a key under response, at line 4, column 3.
func respond(key string) string { return api("rate: 1/s") + "response:\n  " + key }

// beside puts a key at line 3, column 1.
func beside(key string) string { return api("rate: 1/s") + key }

// As in faults, each text has one fault.
var crossFaults = []struct{ text, want string }{
	{"limits: {Preflight: {rate: 1/s}}", `1:10: "Preflight" is the name of the built-in limit`},
	{"limits: {capacity: {rate: 1/s}}", `1:10: "capacity" is the name under which requests are shed`},
	{beside("plans: {a: {weight: 0}}"), `3:21: weight: "0" is not a whole number from 1 to 1000`},
	{beside("capacity: {}"), "3:1: capacity needs max_in_flight or fleet"},
	{beside("capacity: {max_in_flight: many}"), `3:27: max_in_flight: "many" is not a whole number from 1 to 1000000, or`},
	{beside("capacity: {fleet: {max_in_flight: 5, reserve_critical: 20}}"), `3:56: reserve_critical: "20" is not a share`},
	{beside("capacity: {fleet: {max_in_flight: 2, reserve_critical: 60%}}"), "3:56: reserve_critical leaves no room"},
	{beside("capacity: {max_in_flight: 1, priority: [{level: top}]}"), `3:49: level: unknown value "top"`},
	{beside("endpoints: {usage: limits}"), `3:20: usage: "limits" is not a plain path`},
	{beside("endpoints: {usage: /a, docs: /a}"), "3:20: usage: the docs are served at this path"},
	{beside("lint: {waive: {rule: shared-bucket}}"), "3:15: a waiver needs the key reason"},
	{beside("lint: {waive: {rule: shared-bucket, reason: x, limit: apy}}"), `3:55: limit: the policy has no limit "apy"`},
	{api("rate: 1/s, algorithm: sliding_log, prefetch: 1s"), "2:44: prefetch cannot pay in advance"},
	{api("rate: 9/s, cost: {estimate: 10}"), "2:37: a cost of 10 can never fit"},
	{api("rate: 9/s, cost: {response_json: [a, a]}"), "2:27: response_json has a field twice"},
	{api("concurrency: 9, cost: {estimate: 1}"), "2:31: an estimate goes with rate or quota"},
	{api("rate: 9/s, cost: graphql"), "2:26: cost: graphql needs routes"},
	{api("rate: 9/s, next: {rate: 1/s}"), "2:20: next needs the key steps"},
	{api("rate: 9/s, next: {steps: {from: 2027-01-01}}"), "2:20: next needs the coming numbers"},
	{api("rate: 9/s, next: {quota: 1/day, steps: {from: 2027-01-01}}"), "2:27: next cannot change the algorithm"},
	{api("rate: 9/s, next: {rate: 1/s, steps: {from: 1/2/2027}}"), `2:52: from: "1/2/2027" is not a date`},
	{api("rate: 9/s, next: {rate: 1/s, steps: [{from: 2027-01-01}, {from: 2027-02-01}]}"), "2:66: a step needs a later"},
	{api("rate: 9/s, per: global, next: {rate: 1/s, steps: {from: 2027-01-01, share: 5%}}"), "2:51: a global limit has"},
	{beside("docs_url: example.com"), "3:11: docs_url: this is not a URL"},
	{beside("plans: [a, A]"), `3:12: plans: "a" is there twice`},
	{beside("plans: [[a]]"), "3:9: plans: a name must be a single value"},
	{beside("plans: {a: {wait: 1}}"), `3:13: unknown key "wait"`},
	{beside("routes: {a: {exempt: true}}"), `3:10: the route "a" needs the key match`},
	{beside("routes: {a: {match: []}}"), "3:21: match is empty"},
	{beside("routes: {a: {match: login}}"), `3:21: match: pattern "login"`},
	{beside("routes: {a: {match: /, exempt: maybe}}"), `3:32: exempt: "maybe" is neither true nor false`},
	{beside("routes: {a/b: /}"), `3:10: "a/b" cannot name a route`},

	{api("rate: 1/s, routes: a"), `2:28: routes: unknown route "a"; declare it`},
	{linked("rate: 1/s, routes: [logn]"), `4:29: routes: unknown route "logn"; did you mean "login"?`},
	{linked("rate: 1/s, routes: []"), "4:28: routes is empty"},
	{linked("rate: 1/s, routes: ping"), `4:28: routes: the route "ping" is exempt`},
	{linked("rate: 1/s, except: items"), `4:28: except: unknown route "items"; did you mean "item"?`},
	{linked("rate: 1/s, routes: item, except: item"), `4:42: except: "item" is in routes too`},

	{linked("rate: 1/s, per: path.ID"), `4:25: per: no route of this limit has the wildcard "ID"`},
	{linked("rate: 1/s, per: path.id, routes: login"), `4:25: per: no route of this limit has the wildcard "id"`},
	{linked("rate: 1/s, per: heder.X-A"), `4:25: per: unknown attribute "heder.X-A"; did you mean "header.X-A"?`},
	{linked("rate: 1/s, per: organisation"), `4:25: per: unknown attribute "organisation"; the attributes are`},
	{linked("rate: 1/s, per: globl"), `4:25: per: unknown attribute "globl"; did you mean "global"?`},
	{linked("rate: 1/s, per: user.id"), `4:25: per: "user.id" is not an attribute`},
	{linked("rate: 1/s, per: body"), "4:25: per: body needs a name"},
	{linked("rate: 1/s, per: query.a=b"), `4:25: per: "a=b" cannot follow query.`},
	{linked("rate: 1/s, per: [ip, IP]"), `4:30: per: "IP" is there twice`},
	{linked("rate: 1/s, per: [ip, global]"), "4:30: per: global is one count for everyone"},
	{linked(`rate: 1/s, per: "ip, user"`), "4:25: per: put several attributes in brackets"},
	{linked("rate: 1/s, per: []"), "4:25: per is empty"},

	{linked("rate: 1/s, when: {}"), "4:20: when is empty"},
	{linked("rate: 1/s, when: {caller: a}"), "4:27: when: a caller can be known in four ways"},
	{linked("rate: 1/s, when: {plan: fre}"), `4:33: plan: unknown plan "fre"; did you mean "free"?`},
	{linked("rate: 1/s, when: {route: ping}"), `4:34: route: the route "ping" is exempt`},
	{linked("rate: 1/s, when: {ip: 10.0.0/8}"), `4:31: ip: "10.0.0/8" is not an IP address`},
	{linked("rate: 1/s, when: {method: GET PUT}"), "4:35: method: write one method"},
	{linked(`rate: 1/s, when: {user: ""}`), "4:33: user: an empty value never holds"},

	{linked("rate: 1/s, plans: {por: unlimited}"), `4:28: unknown plan "por"; did you mean "pro"?`},
	{api("rate: 1/s, plans: {pro: unlimited}"), `2:28: unknown plan "pro"; the nearest is "anonymous", or declare it`},
	{linked("rate: 1/s, plans: {pro: 5/s}"), `4:33: the plan "pro" must be unlimited, or hold numbers`},
	{linked("rate: 1/s, plans: {pro: {per: ip}}"), `4:28: the plan "pro" needs its own rate`},
	{linked("rate: 1/s, burst: 2, plans: {pro: {rate: 5/s}}"), `4:38: the plan "pro" needs its own burst`},
	{linked("rate: 1/s, plans: {pro: {rate: 5/s, burst: 2}}"), "4:45: a plan cannot change the algorithm"},
	{linked("rate: 1/s, plans: {pro: {quota: 5/day}}"), "4:34: a plan cannot change the algorithm"},
	{linked("rate: 1/s, plans: {pro: {rate: 5/s, algorithm: sliding_log}}"), "4:45: a plan cannot change algorithm"},
	{linked("rate: x, plans: {pro: {rate: 5/s}}"), `4:15: rate: "x" is not a rate`},

	{linked("rate: 4/s, cost: 5"), "4:20: a cost of 5 can never fit: the limit admits at most 4"},
	{linked("rate: 4/s, cost: {default: 5}"), "4:36: a cost of 5 can never fit"},
	{
		linked("rate: 9/s, cost: {routes: {item: 5}}, plans: {free: {rate: 4/s}, pro: {rate: 0/s}}"),
		`4:42: a cost of 5 can never fit: the plan "free" admits at most 4`,
	},
	{linked("rate: 4/s, cost: {routes: {itm: 2}}"), `4:36: cost: unknown route "itm"`},
	{linked("rate: 4/s, cost: {routes: {item: 2}}, except: item"), `4:36: cost: the route "item" is in except`},
	{linked("concurrency: 1, count_status: 401"), "4:25: count_status goes with rate or quota"},
	{linked("concurrency: 1, block_for: 1s"), "4:25: block_for goes with rate or quota"},
	{linked("rate: 1/s, count_status: [600]"), `4:35: count_status: "600" is not a status`},
	{linked("rate: 1/s, block_for: 0"), `4:31: block_for: "0" is not from 1ms to 366 days`},
	{linked("rate: 1/s, mode: shado"), `4:26: mode: unknown value "shado"; did you mean "shadow"?`},
	{linked("quota: 1/day, start_day: attr.d"), "4:34: start_day: a daily quota"},
	{linked("quota: 1/month, start_day: header.D"), `4:36: start_day: "header.D" is not a day`},
	{
		linked("rate: 1/s, max_wait: 1s") + "  b: {rate: 1/s, max_wait: 1s, routes: item}",
		`5:28: "api" and "b" both delay the route "item"`,
	},
	{
		linked("rate: 1/s, max_wait: 0, plans: {pro: {rate: 1/s, max_wait: 1s}}") + "  b: {rate: 1/s, max_wait: 1s}",
		`5:28: "api" and "b" both delay every request`,
	},

	{beside("identify: {trusted_proxies: [lb]}"), `3:30: trusted_proxies: "lb" is not an IP address`},
	{beside("identify: {ipv6_prefix: 0}"), `3:25: ipv6_prefix: "0" is not a prefix length`},
	{beside("identify: {client_ip_header: X Y}"), `3:30: client_ip_header: "X Y" is not a header's name`},
	{identify("{}"), "5:7: a source is exactly one of"},
	{identify("{api_key: {file: k}, lookup: {url: http://a}}"), "5:7: a source is exactly one of"},
	{identify("apikey: {file: k}"), `5:7: unknown key "apikey"; did you mean "api_key"?`},
	{identify("lookup: {headers: {Authorization: x}, url: http://a}"), "5:26: Authorization carries the caller's"},
	{identify("lookup: {headers: {host: x}, url: http://a}"), "5:26: Host cannot be set"},
	{identify("lookup: {headers: {A: $TOKEN}, url: http://a}"), "5:29: A: a variable is written ${NAME}"},
	{identify("lookup: {headers: {A: {env: a-b}}, url: http://a}"), "5:35: env: write the name of an environment"},
	{identify("lookup: {headers: {A: {env: A, file: a}}, url: http://a}"), "5:26: A needs exactly one of env and file"},
	{identify("lookup: {stale_for: 8d, url: http://a}"), `5:27: stale_for: "8d" is not from 0 to 7 days`},
	{
		beside("identify: {required: true, sources: [lookup: {on_failure: anonymous, url: http://a}]}"),
		"3:38: on_failure: anonymous lets in callers whom required keeps out",
	},
	{identify("headers: {user: X-User}"), "5:7: headers are believed only from trusted_proxies"},
	{identify("jwt: {jwks: j, issuer: i}"), "5:7: jwt needs the key audience"},
	{identify("jwt: {jwks: j, audience: a}"), "5:7: jwt needs the key issuer"},
	{identify("jwt: {jwks: ftp://u:pw@j, issuer: i, audience: a}"), "5:19: jwks: this is not a URL"},
	{identify("jwt: {algorithms: HS256, jwks: j, issuer: i, audience: a}"), `5:25: algorithms: "HS256" is not an`},
	{identify("jwt: {algorithms: none, jwks: j, issuer: i, audience: a}"), `5:25: algorithms: "none" is not an`},
	{identify("jwt: {claims: {ip: a}, jwks: j, issuer: i, audience: a}"), `5:22: a source cannot give "ip"`},
	{identify("lookup: {timeout: 1h, url: http://a}"), `5:25: timeout: "1h" is not from 1ms to 1min`},

	{respond("reset: relative"), `4:10: reset: unknown value "relative"`},
	{respond("cors_origins: a.example"), `4:17: cors_origins: "a.example" is not an origin`},
	{respond("cors_origins: https://a.example/app"), `4:17: cors_origins: "https://a.example/app" is not an origin`},
	{respond("cors_origins: https://*.example"), `4:17: cors_origins: "https://*.example" is not an origin`},
	{respond("body: Slow down"), "4:9: body must hold keys with values"},
	{respond(`body: {a: "{retry-after}"}`), `4:13: unknown placeholder "{retry-after}"; did you mean "{retry_after}"?`},
	{respond(`body: {a: "{{code}}"}`), `4:13: unknown placeholder "{{code}}"; did you mean "{code}"?`},
	{respond("body: {a: {code}}"), "4:13: YAML reads {code} as a key with no value"},
	{respond(`body: {a: "{docs_url}"}`), "4:13: {docs_url} has nothing to stand for"},
}

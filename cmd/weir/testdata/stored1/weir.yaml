version: 2
name: ${STORED_SAMPLE_NAME:-Sample}
identify:
  sources: [{api_key: {header: X-API-Key}}]
plans: [free, pro]
routes: {render: /render, login: /login}
limits:
  monthly:
    per: tenant
    quota: 10/month
    start_day: attr.billing_day
    overage: 20%
    except: [login]
  budget: {per: tenant, quota: $5/year, cost: $0.002, except: [login]}
  wallet: {per: tenant, routes: [render], credits: true, cost: 25}
  api: {per: tenant, rate: 100/h, algorithm: anchored_window, boost: {rate: 2x, lasts: 1h, per_month: 2}}
  login: {per: tenant, routes: [login], rate: 1/h, algorithm: sliding_log, block_for: 1d}

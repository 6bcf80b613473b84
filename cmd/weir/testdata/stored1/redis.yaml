version: 2
name: ${STORED_SAMPLE_NAME:-Sample}
plans: [free, pro]
routes: {login: /login}
limits:
  monthly:
    per: tenant
    quota: 10/month
    overage: 20%
    except: [login]
  budget: {per: tenant, quota: $5/year, cost: $0.002, except: [login]}
  api: {per: tenant, rate: 100/h, algorithm: anchored_window, boost: {rate: 2x, lasts: 1h, per_month: 2}}
  login: {per: tenant, routes: [login], rate: 1/h, algorithm: sliding_log, block_for: 1d}

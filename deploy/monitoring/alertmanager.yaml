# An example for Alertmanager, which sends each alert to the `owner` of its policy rule. Put your own receivers in.
route:
  # This receiver gets the alerts about the proxy itself, and those of a rule whose owner has no route.
  receiver: platform
  group_by: [alertname, owner]
  routes:
    # Blocked consumers are often another team's, so the platform team hears of them too.
    - matchers: ['alertname=~"FencepostTransaction(Blocking|OpenTooLong)"']
      receiver: platform
      continue: true
    - matchers: ['owner="#payments"']
      receiver: payments

receivers:
  - name: platform
    webhook_configs:
      - url: https://alerts.example.com/platform
  - name: payments
    webhook_configs:
      - url: https://alerts.example.com/payments

# Lets only the proxy and other Kafka pods reach the brokers. Put in your brokers' labels and port, and add whatever
# else must reach them, such as an operator or Prometheus.
#
# It belongs in the brokers' namespace. Policies add up, so it does nothing while another one admits everybody, as
# Strimzi's does for a listener without networkPolicyPeers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kafka-through-fencepost
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: kafka
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: fencepost
      ports:
        - { protocol: TCP, port: 9092 }
    # Replication and the controllers.
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: kafka

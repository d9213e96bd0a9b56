# A Filbert grid of three members. NOT TRIED ON A CLUSTER.
#
# Build deploy/Dockerfile, push it, and put its name under `image`. Then:
#   kubectl create secret generic filbert --from-literal=secret="$(openssl rand -base64 32)"
#   kubectl apply -f deploy/kubernetes.yaml
#   kubectl exec deploy/filbert -- /filbert status
#
# For a service that embeds Filbert, keep everything but the container.
apiVersion: v1
kind: Service
metadata:
  name: filbert
spec:
  clusterIP: None
  # A member is ready only once it has found the others, so they must be in DNS before.
  publishNotReadyAddresses: true
  selector: {app: filbert}
  ports:
    - {name: grid, port: 5701, protocol: TCP}
    - {name: gossip, port: 5701, protocol: UDP}
    - {name: http, port: 9701, protocol: TCP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: filbert
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: filbert}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: filbert
spec:
  replicas: 3
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: filbert}
  template:
    metadata:
      labels: {app: filbert}
    spec:
      # Above the 25 s that a member takes at most to hand over.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Two members that die with one machine lose entries, and the majority.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app: filbert}
      containers:
        - name: filbert
          image: registry.example.com/filbert:v1
          args: [serve]
          env:
            - name: FILBERT_ADDR # the port defaults to 5701
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: FILBERT_JOIN, value: filbert}
            - {name: FILBERT_HTTP, value: ":9701"}
            - {name: FILBERT_MAX_BYTES, value: 1GiB}
            - {name: FILBERT_SECRET_FILE, value: /etc/filbert/secret}
          ports:
            - {name: grid, containerPort: 5701, protocol: TCP}
            - {name: gossip, containerPort: 5701, protocol: UDP}
            - {name: http, containerPort: 9701, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          # Never /readyz: a restart would wipe the survivors of a lost majority.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Room for FILBERT_MAX_BYTES and all else; see Sizing in docs/operations.md.
          resources:
            requests: {cpu: 500m, memory: 3Gi}
            limits: {memory: 3Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /etc/filbert, readOnly: true}
      volumes:
        - name: secret
          secret: {secretName: filbert}

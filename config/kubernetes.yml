# A daily run as a Kubernetes CronJob. Build the Dockerfile, push it, and name the image below.
#
#   kubectl create secret generic tokmend --from-env-file=secrets
#   kubectl apply -f config/kubernetes.yml
#
# The file `secrets` has the line HF_TOKEN=..., and may have TOKMEND_WEBHOOK_URL=...
#
# State: the volume at /data holds the database, the report and the file cache. SQLite needs a
# block volume, not NFS. Without one, add TOKMEND_DB=postgresql://... to the secret, and replace
# the claim with an emptyDir.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tokmend
data:
  tokmend.toml: |
    db = "/data/tokmend.db"
    # The default is by the node's cores, not by the pod's share of them.
    workers = 2

    [scan]
    targets = ["your-org"]

    [publish]
    allow = ["your-org"]
    fixes = "recommended"

    [run]
    submit = false
    time-budget = "50m"
    log-format = "json"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tokmend
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tokmend
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next run is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 3600
      template:
        spec:
          restartPolicy: Never
          # Long enough to finish a write to the Hub.
          terminationGracePeriodSeconds: 150
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: tokmend
              image: registry.example.com/tokmend:0.3.0
              args: [run, --config, /etc/tokmend/tokmend.toml, --exit-zero]
              envFrom:
                - secretRef:
                    name: tokmend
              resources:
                requests: { cpu: "2", memory: 2Gi }
                limits: { memory: 8Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - { name: settings, mountPath: /etc/tokmend, readOnly: true }
                - { name: data, mountPath: /data }
                - { name: tmp, mountPath: /tmp }
          volumes:
            - name: settings
              configMap:
                name: tokmend
            - name: data
              persistentVolumeClaim:
                claimName: tokmend
            - name: tmp
              emptyDir: {}

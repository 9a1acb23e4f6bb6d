# Labels /data/archive with /data/model.scb on a cluster that the Dask operator creates and then deletes.
# Change the image, the claim's name and the number of replicas.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: scb-label
spec:
  job:
    spec:
      # The operator deletes the cluster when this pod has succeeded or failed. One that restarts never fails.
      restartPolicy: Never
      securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      volumes: &volumes
        - name: data
          persistentVolumeClaim: {claimName: scb-data}
      # The scheduler's pod may start minutes after this one.
      initContainers:
        - name: await-scheduler
          image: &image scb-dask:latest
          args: [python, -c, "import sys, distributed; distributed.Client(sys.argv[1], timeout=900).close()", $(SCHEDULER)]
          env: &scheduler
            - {name: SCHEDULER, value: "tcp://scb-label-scheduler:8786"}
          resources: &small
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
      containers:
        - name: job
          image: *image
          args: [scb, label, /data/model.scb, /data/archive, --out, /data/labels.parquet, --scheduler, $(SCHEDULER)]
          env: *scheduler
          volumeMounts: &mounts
            - {name: data, mountPath: /data}
          resources: *small
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, "0", --no-dashboard]
              volumeMounts: *mounts
              resources: *small
      scheduler:
        spec:
          securityContext: *user
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler]
              resources: *small
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: scb-label, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}

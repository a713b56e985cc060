# kubectl apply -f examples/cluster/kuberay.yaml
# It needs the KubeRay operator, an image with mbolab installed, and a volume claim that holds sweep.yaml.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mbolab
spec:
  entrypoint: mbolab run /data/sweep.yaml --address auto --out /data/results
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: YOUR_IMAGE
              env: [{name: MBOLAB_CACHE, value: /data/cache}]
              resources: {limits: {cpu: "2", memory: 8Gi}}
              volumeMounts: [{name: data, mountPath: /data}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: mbolab}}]
    # Workers need no volume: code and data come from the driver.
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR_IMAGE
                resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}}

// ClamAV, reachable only from inside our network.
param name string
param location string
param subnetId string
param workspaceId string
param imageTag string

var port = 3310
var megabytes = 1000

// The image writes these into clamd.conf.
var clamdConf = {
  StreamMaxLength: '${megabytes}M'
  MaxFileSize: '${megabytes}M'
  PCREMaxFileSize: '${megabytes}M'
  MaxScanSize: '1000M'
  MaxFiles: '100000'
  MaxScanTime: '200000'
  // Otherwise a file past any of these limits is reported clean.
  AlertExceedsMax: 'yes'
  // Each thread unpacks up to MaxScanSize on a disk of 8 GiB, which also holds every incoming stream.
  // MaxThreads does not bound those streams. The senders' MAILROOM_TEMP_MB does.
  MaxThreads: '4'
  // Two sets of signatures do not fit in memory.
  ConcurrentDatabaseReload: 'no'
}

resource containers 'Microsoft.App/managedEnvironments@2024-03-01' = {
  name: name
  location: location
  properties: {
    vnetConfiguration: { infrastructureSubnetId: subnetId, internal: true }
    workloadProfiles: [{ name: 'Consumption', workloadProfileType: 'Consumption' }]
    appLogsConfiguration: { destination: 'azure-monitor' }
  }
}

resource logs 'Microsoft.Insights/diagnosticSettings@2021-05-01-preview' = {
  scope: containers
  name: 'logs'
  properties: { workspaceId: workspaceId, logs: [{ categoryGroup: 'allLogs', enabled: true }] }
}

resource clamd 'Microsoft.App/containerApps@2024-03-01' = {
  name: '${name}-clamd'
  location: location
  properties: {
    environmentId: containers.id
    workloadProfileName: 'Consumption'
    configuration: {
      // In an internal environment, "external" reaches no further than the virtual network.
      ingress: { external: true, transport: 'tcp', targetPort: port, exposedPort: port }
    }
    template: {
      containers: [
        {
          name: 'clamd'
          image: 'docker.io/clamav/clamav:${imageTag}'
          resources: { cpu: 2, memory: '4Gi' }
          env: concat(
            map(items(clamdConf), option => { name: 'CLAMD_CONF_${option.key}', value: option.value }),
            [{ name: 'FRESHCLAM_CHECKS', value: '12' }]
          )
          // Loading signatures takes minutes, and the container outlives a clamd that has died.
          probes: [
            { type: 'Startup', tcpSocket: { port: port }, periodSeconds: 60, failureThreshold: 10 }
            { type: 'Liveness', tcpSocket: { port: port }, periodSeconds: 30, failureThreshold: 5 }
          ]
        }
      ]
      scale: {
        minReplicas: 1
        maxReplicas: 10
        rules: [{ name: 'scans', tcp: { metadata: { concurrentConnections: '20' } } }]
      }
    }
  }
}

output address string = '${containers.properties.staticIp}:${clamd.properties.configuration.ingress.exposedPort}'
output megabytes int = megabytes

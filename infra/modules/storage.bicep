param name string
param location string
param network object
param officeAddresses string[]
param appPrincipalId string
param operatorsId string
param sku string

var names = loadJsonContent('../names.json')
var roles = loadJsonContent('../roles.json')
var stageQueues = map(items(names.queues), stage => stage.value)
var packageContainer = 'app-package'
var softDelete = { enabled: true, days: 14 }

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: name
  location: location
  kind: 'StorageV2'
  sku: { name: sku }
  properties: {
    allowBlobPublicAccess: false
    allowSharedKeyAccess: false
    allowCrossTenantReplication: false
    defaultToOAuthAuthentication: true
    minimumTlsVersion: 'TLS1_2'
    supportsHttpsTrafficOnly: true
    networkAcls: {
      defaultAction: 'Deny'
      // Event Grid cannot use a private endpoint.
      bypass: 'AzureServices'
      ipRules: [for address in officeAddresses: { value: address }]
    }
  }

  resource blobService 'blobServices' = {
    name: 'default'
    properties: { deleteRetentionPolicy: softDelete, containerDeleteRetentionPolicy: softDelete }

    resource containers 'containers' = [for container in concat(names.containers, [packageContainer]): { name: container }]
  }

  resource queueService 'queueServices' = {
    name: 'default'

    resource queues 'queues' = [for queue in concat(stageQueues, map(stageQueues, queueName => '${queueName}-poison')): { name: queue }]
  }
}

@batchSize(1)
module endpoints 'private-endpoint.bicep' = [
  for service in ['blob', 'queue']: {
    name: '${deployment().name}-${service}'
    params: {
      name: name
      location: location
      network: network
      serviceId: account.id
      group: service
      zoneName: 'privatelink.${service}.${environment().suffixes.storage}'
    }
  }
]

// These span the account, because the host and each taught type create containers of their own.
var grants = [
  // The least that Microsoft documents for the Functions host.
  { id: appPrincipalId, type: 'ServicePrincipal', role: roles['Storage Blob Data Owner'] }
  { id: appPrincipalId, type: 'ServicePrincipal', role: roles['Storage Queue Data Contributor'] }
  { id: operatorsId, type: 'Group', role: roles['Storage Blob Data Contributor'] }
  { id: operatorsId, type: 'Group', role: roles['Storage Queue Data Contributor'] }
]

resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for grant in grants: {
    scope: account
    name: guid(account.id, grant.id, grant.role)
    properties: {
      principalId: grant.id
      principalType: grant.type
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', grant.role)
    }
  }
]

output accountName string = account.name
output blobEndpoint string = account.properties.primaryEndpoints.blob
output queueEndpoint string = account.properties.primaryEndpoints.queue
output packageUrl string = '${account.properties.primaryEndpoints.blob}${packageContainer}'

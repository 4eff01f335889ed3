metadata description = 'Mailroom on Azure. docs/deployment.md is the guide.'

@description('Starts the name of every resource. Lowercase letters and digits.')
@minLength(3)
@maxLength(11)
param prefix string = 'mailroom'

@description('A region that offers Flex Consumption.')
param location string = resourceGroup().location

@description('The Entra group that administers SQL and may use `mailroom --remote`.')
param operators { name: string, objectId: string }

@description('The client id of the app registration that reviewers sign in to.')
@minLength(36)
param signInClientId string

// Easy Auth takes 500 characters of ids at most, and admits the whole tenant if given none.
@description('The object ids of the people who may review.')
@minLength(1)
@maxLength(13)
param reviewerIds string[]

@description('Admit whoever Entra lets in, not just reviewerIds. First make the app registration require assignment.')
param reviewersAssignedInEntra bool = false

@description('Where alerts are sent.')
@minLength(3)
param alertEmail string

@description('Public IPv4 addresses that may reach storage, SQL and Document Intelligence. They still have to sign in.')
param officeAddresses string[] = []

@description('Create a Document Intelligence resource, and send it what the local engine doubts.')
param documentIntelligence bool = false

@description('More app settings. Give a secret as a Key Vault reference.')
param extraSettings object = {}

@description('The redundancy of the storage account. ZRS and GZRS require a region with availability zones.')
param storageSku 'Standard_LRS' | 'Standard_ZRS' | 'Standard_GRS' | 'Standard_GZRS' = 'Standard_LRS'

@description('The tag of the clamav/clamav image: a feature release such as 1.5, or a patch release such as 1.5.4.')
@minLength(3)
param clamavVersion string = '1.5'

// In the worst case the app runs 29 * maxInstances + 2 concurrent SQL requests. S2 allows 120.
@description('The most instances that one stage scales to.')
@minValue(1)
@maxValue(1000)
param maxInstances int = 4

@description('The service objective of the database, such as S2 or GP_Gen5_8.')
param sqlSku string = 'S2'

param sqlGigabytes int = 250

@description('A /22 that overlaps no network you will peer with.')
param addressSpace string = '10.60.0.0/22'

var name = '${prefix}-${uniqueString(resourceGroup().id)}'
var maxFileMegabytes = '320'

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location
}

module network 'modules/network.bicep' = {
  name: '${prefix}-network'
  params: { name: name, location: location, addressSpace: addressSpace }
}

module monitoring 'modules/monitoring.bicep' = {
  name: '${prefix}-monitoring'
  params: {
    name: name
    location: location
    appPrincipalId: identity.properties.principalId
    alertEmail: alertEmail
  }
}

module storage 'modules/storage.bicep' = {
  name: '${prefix}-storage'
  params: {
    name: replace(name, '-', '')
    location: location
    network: network.outputs.forEndpoints
    officeAddresses: officeAddresses
    appPrincipalId: identity.properties.principalId
    operatorsId: operators.objectId
    sku: storageSku
  }
}

module events 'modules/events.bicep' = {
  name: '${prefix}-events'
  // The topic's identity takes this name. CREATE USER in grant.sql fails if it equals the app identity's.
  params: { name: '${name}-events', location: location, accountName: storage.outputs.accountName }
}

module sql 'modules/sql.bicep' = {
  name: '${prefix}-sql'
  params: {
    name: name
    location: location
    network: network.outputs.forEndpoints
    officeAddresses: officeAddresses
    operators: operators
    sku: sqlSku
    gigabytes: sqlGigabytes
  }
}

module scanner 'modules/scanner.bicep' = {
  name: '${prefix}-scanner'
  params: {
    name: name
    location: location
    subnetId: network.outputs.scannerSubnetId
    workspaceId: monitoring.outputs.workspaceId
    imageTag: clamavVersion
  }
}

module intelligence 'modules/intelligence.bicep' = if (documentIntelligence) {
  name: '${prefix}-intelligence'
  params: {
    name: name
    location: location
    network: network.outputs.forEndpoints
    officeAddresses: officeAddresses
    appPrincipalId: identity.properties.principalId
  }
}

module app 'modules/app.bicep' = {
  name: '${prefix}-app'
  params: {
    name: name
    location: location
    identityId: identity.id
    subnetId: network.outputs.appSubnetId
    packageUrl: storage.outputs.packageUrl
    maxInstances: maxInstances
    signInClientId: signInClientId
    reviewerIds: reviewersAssignedInEntra ? [] : reviewerIds
    settings: {
      AzureWebJobsStorage__blobServiceUri: storage.outputs.blobEndpoint
      AzureWebJobsStorage__queueServiceUri: storage.outputs.queueEndpoint
      AzureWebJobsStorage__credential: 'managedidentity'
      AzureWebJobsStorage__clientId: identity.properties.clientId
      AZURE_CLIENT_ID: identity.properties.clientId
      APPLICATIONINSIGHTS_CONNECTION_STRING: monitoring.outputs.connectionString
      APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'ClientId=${identity.properties.clientId};Authorization=AAD'
      OVERRIDE_USE_MI_FIC_ASSERTION_CLIENTID: identity.properties.clientId
      PYTHON_THREADPOOL_THREAD_COUNT: '8'
      MAILROOM_DATABASE_URL: sql.outputs.url
      MAILROOM_CLAMD: scanner.outputs.address
      MAILROOM_CLAMD_MAX_MB: string(scanner.outputs.megabytes)
      MAILROOM_DI_ENDPOINT: documentIntelligence ? intelligence.outputs.endpoint : ''
      // An instance has one core, and memory for one parser.
      MAILROOM_WORKERS: '1'
      // An instance has 0.8 GB of temporary disk. This budget holds one file and a part split from it.
      MAILROOM_TEMP_MB: '640'
      MAILROOM_MAX_FILE_MB: maxFileMegabytes
      // The parser, the worker and the buffered request bodies share 2,048 MB of memory.
      MAILROOM_PARSER_MB: '1280'
      MAILROOM_MAX_MEGAPIXELS: '100'
      FUNCTIONS_REQUEST_BODY_SIZE_LIMIT: '26214400'
    }
    extraSettings: extraSettings
  }
}

@description('Of the function app, the SQL server and the managed identity alike.')
output name string = name
output reviewUrl string = app.outputs.url

@description('For the app registration, so that it trusts the managed identity in place of a secret.')
output federatedCredential object = {
  name: name
  issuer: app.outputs.issuer
  subject: identity.properties.principalId
  audiences: ['api://AzureADTokenExchange']
}

@description('What `mailroom --remote` needs in its environment.')
output remoteSettings string[] = [
  'AzureWebJobsStorage__blobServiceUri=${storage.outputs.blobEndpoint}'
  'AzureWebJobsStorage__queueServiceUri=${storage.outputs.queueEndpoint}'
  'MAILROOM_DATABASE_URL=${sql.outputs.url}'
  'MAILROOM_MAX_FILE_MB=${extraSettings.?MAILROOM_MAX_FILE_MB ?? maxFileMegabytes}'
]

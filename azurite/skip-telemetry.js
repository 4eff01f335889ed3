// Loaded before Azurite, which imports its telemetry SDK even with --disableTelemetry. That import
// takes half of its start-up time, so it gets an empty module instead.
const path = require("node:path");

const filename = require.resolve("applicationinsights", { paths: [path.dirname(process.argv[1])] });
require.cache[filename] = { id: filename, filename, loaded: true, exports: {} };

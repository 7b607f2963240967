version: v2
clean: true
inputs:
  - directory: proto
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: src/generated
    opt:
      - outputServices=grpc-js
      - outputJsonMethods=false
      - esModuleInterop=true
      - importSuffix=.js
      - forceLong=bigint
      - env=node

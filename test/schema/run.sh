#!/bin/sh
# Generated requests hold URLs, which the server would fetch. So all of it runs where there is only loopback.
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec npx vitest run --config test/schema/vitest.config.js'

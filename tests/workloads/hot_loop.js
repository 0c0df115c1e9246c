// A loop for the JIT compiler.   usage: node hot_loop.js SECONDS
function mix(state) {
    for (let i = 0; i < 50000000; i++)
        state = (Math.imul(state, 1103515245) + i) | 0;
    return state;
}

const cpuSeconds = () => process.cpuUsage().user / 1e6;
let state = mix(1);
console.log("ready");
for (const end = cpuSeconds() + Number(process.argv[2]); cpuSeconds() < end;)
    state = mix(state);

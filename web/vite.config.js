export default {
  // Relative, so that it also works under a proxy's prefix.
  base: "./",
  build: {
    outDir: "../dist/web",
    emptyOutDir: true,
    // The content security policy allows nothing inline.
    assetsInlineLimit: 0,
    // The libraries in the bundle ask for their notices to travel with it.
    license: { fileName: "licenses.md" },
    modulePreload: { polyfill: false },
    // Libraries mark files "use client", which means nothing without server rendering.
    rolldownOptions: { onwarn: (warning, warn) => warning.code === "MODULE_LEVEL_DIRECTIVE" || warn(warning) },
  },
};
